package store

import (
	"context"
	"slices"
	"strconv"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// One container can take a few hundred bytes or many megabytes, so a count alone
// does not bound a page. A page also ends at either of these sizes, but never
// before its first container.
const (
	// maxPageBytes bounds the parts of a page's JSON whose size varies: the request and
	// the messages of each container. It has room for 10,000 containers with a short command.
	maxPageBytes = 4 << 20

	// maxPageRequestBytes bounds the stored requests that are read for a page. Each
	// is in memory only once, but takes several times its size there.
	maxPageRequestBytes = 3 << 20
)

const (
	// A page is read in batches, so that one that is soon full has not read thousands of rows for nothing.
	firstPageBatch = 256
	laterPageBatch = 2000
)

// A PageQuery asks for one page of the containers that match a filter.
type PageQuery struct {
	Filter api.Filter
	After  container.ID // the last container of the previous page
	Limit  int          // at least 1

	// Brief leaves out what the containers were asked to run, and keeps only what a [groupHead] has of their requests.
	Brief bool
}

// ContainerPage returns a page of containers in order of id, without the inline
// content of their inputs. The containers of one group share their slices and maps.
//
// A page may have fewer containers than the limit although more follow. If more
// is true, the page has at least one.
func (s *Store) ContainerPage(ctx context.Context, query PageQuery) (page []api.Container, more bool, err error) {
	reader := pageReader{query: query, groups: map[container.GroupID]groupInfo{}}
	err = s.state.read(ctx, func(t tx) (err error) {
		more, err = reader.read(t)
		return err
	})
	return reader.page, more, err
}

// A pageReader builds one page.
type pageReader struct {
	query PageQuery
	page  []api.Container

	groups       map[container.GroupID]groupInfo // those that have been read
	requestBytes int                             // the stored size of their requests
	pageBytes    int                             // see [maxPageBytes]
}

func (r *pageReader) read(t tx) (more bool, err error) {
	after := r.query.After
	batchSize := firstPageBatch
	if r.query.Brief {
		batchSize = laterPageBatch // brief containers are small, so the page is unlikely to end early
	}
	for {
		// Finding one more than is wanted shows whether anything follows.
		wanted := min(batchSize, r.query.Limit-len(r.page))
		ids, err := findPage(t, r.query.Filter, after, wanted+1)
		if err != nil {
			return false, err
		}
		more = len(ids) > wanted
		ids = ids[:min(len(ids), wanted)]

		allFit, err := r.addBatch(t, ids)
		switch {
		case err != nil:
			return false, err
		case !allFit:
			return true, nil
		case !more || len(r.page) == r.query.Limit:
			return more, nil
		}
		after = ids[len(ids)-1]
		batchSize = laterPageBatch
	}
}

// addBatch adds containers to the page until it is full.
func (r *pageReader) addBatch(t tx, ids []container.ID) (allFit bool, err error) {
	batch, err := readContainersWithoutGroups(t, ids)
	if err != nil {
		return false, err
	}
	filled := len(batch)
	if r.query.Brief {
		err = fillInGroupHeads(t, batch)
	} else {
		filled, err = r.fillInRequests(t, batch)
	}
	if err != nil {
		return false, err
	}

	fit := 0
	for fit < filled {
		r.pageBytes += r.sizeOf(&batch[fit])
		isFirst := len(r.page) == 0 && fit == 0
		if r.pageBytes > maxPageBytes && !isFirst {
			break
		}
		fit++
	}
	if r.page == nil {
		r.page = batch[:fit] // most pages are one batch, which need not be copied
	} else {
		r.page = append(r.page, batch[:fit]...)
	}
	return fit == len(batch), nil
}

// sizeOf estimates how much of [maxPageBytes] a container takes.
func (r *pageReader) sizeOf(c *api.Container) int {
	size := len(c.Reason.Message) + len(c.Outcome.Message)
	if r.query.Brief {
		return size + len(c.Name) + len(c.Owner)
	}
	return size + r.groups[c.Group].bytes
}

// fillInRequests fills in the first containers of a batch, as far as
// [maxPageRequestBytes] allows, and returns how many that is.
func (r *pageReader) fillInRequests(t tx, batch []api.Container) (filled int, err error) {
	unread := slices.DeleteFunc(groupsOf(batch), func(id container.GroupID) bool {
		_, isRead := r.groups[id]
		return isRead
	})
	sizes, err := readSizes(t, `SELECT id, OCTET_LENGTH(request) FROM container_groups WHERE id %s`, unread)
	if err != nil {
		return 0, err
	}
	for i, id := range unread {
		isFirst := r.requestBytes == 0
		r.requestBytes += sizes[id]
		if r.requestBytes > maxPageRequestBytes && !isFirst {
			unread = unread[:i]
			batch = batch[:slices.IndexFunc(batch, func(c api.Container) bool { return c.Group == id })]
			break
		}
	}

	groups, err := readGroups(t, unread)
	if err != nil {
		return 0, err
	}
	for id, group := range groups {
		group.dropContent()
		group.bytes -= bytesInJSON(group.request.Indexes) // a container shows only its own index
		r.groups[id] = group
	}
	for i := range batch {
		if group, ok := r.groups[batch[i].Group]; ok {
			group.fillIn(&batch[i])
		}
	}
	return len(batch), nil
}

// dropContent removes the inline content of the request's inputs.
func (g *groupInfo) dropContent() {
	for i, input := range g.request.Inputs {
		if input.Content != nil {
			g.bytes -= len(*input.Content)
			g.request.Inputs[i].Content = nil
		}
	}
}

// bytesInJSON returns how much room some numbers take in a list, each with its comma.
func bytesInJSON(numbers []int) int {
	size := 0
	for _, number := range numbers {
		size += len(strconv.Itoa(number)) + len(",")
	}
	return size
}

// readSizes runs a query for [scanByIDs] that selects an id and a number of bytes.
// Both databases can give the OCTET_LENGTH of a large value without reading it.
func readSizes[ID ~int64](t tx, template string, ids []ID) (map[ID]int, error) {
	var id, size int64
	sizes := make(map[ID]int, len(ids))
	err := scanByIDs(t, template, ids, []any{&id, &size}, func() { sizes[ID(id)] = int(size) })
	return sizes, err
}
