package tes

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
	"github.com/berth-dispatch/berth/dispatcher/internal/service"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// maxPageSize comes from the specification, which says that page_size must be less than 2048.
const maxPageSize = 2047

// The query parameters. They never change.
var (
	viewParam = httpapi.NewParam("view", "How much of each task to show.",
		httpapi.Format[view]{Parse: parseView, Expected: "MINIMAL, BASIC or FULL"})
	stateParam = httpapi.NewParam("state", "Only tasks in this state.",
		httpapi.Format[state]{Parse: parseState, Expected: "a state of a task, such as RUNNING"})

	namePrefixParam = httpapi.NewParam("name_prefix", "Only tasks whose names begin with this.", httpapi.String())
	tagKeyParam     = httpapi.StringsParam("tag_key", "Only tasks that have all of these tags.")
	tagValueParam   = httpapi.StringsParam("tag_value", "The value of the tag_key in the same position. Empty means any.")
	pageTokenParam  = httpapi.NewParam("page_token", "The next_page_token of the previous page.", httpapi.PageCursor())
	pageSizeParam   = httpapi.NewParam("page_size", "The size of the page.", httpapi.WholeNumber())
)

// A listQuery is a decoded request for a page of tasks.
type listQuery struct {
	view     view
	state    state // empty means any
	filter   api.Filter
	after    container.ID
	pageSize int

	// matchesNothing is set if no task could satisfy the query. A filter cannot express that.
	matchesNothing bool
}

func (h *handlers) listTasks(call httpapi.Call) error {
	query, err := readListQuery(call.Query)
	if err != nil {
		return err
	}
	statuses, err := h.findTasks(call, query)
	if err != nil {
		return err
	}

	count := min(len(statuses), query.pageSize)
	if query.view != minimalView {
		// A page of large tasks has fewer than page_size. Clients go on for as long as there is a next_page_token.
		count, err = h.service.CountDetailsThatFit(call.Context(), call.Caller, statuses[:count])
		if err != nil {
			return err
		}
	}

	envelope := taskPage{Tasks: []task{}}
	if count < len(statuses) {
		envelope.NextPageToken = strconv.FormatInt(int64(statuses[count-1].ID), 10)
	}
	tasks, err := h.showTasks(call, query.view, statuses[:count])
	if err != nil {
		return err
	}
	return httpapi.ReplyPage(call, envelope, tasks)
}

func readListQuery(params *httpapi.Query) (listQuery, error) {
	query := listQuery{
		view:     viewParam.Read(params),
		state:    stateParam.Read(params),
		after:    container.ID(pageTokenParam.Read(params)),
		pageSize: int(cmp.Or(pageSizeParam.Read(params), service.DefaultPageSize)),
	}
	namePrefix := namePrefixParam.Read(params)
	tagKeys := tagKeyParam.Read(params)
	tagValues := tagValueParam.Read(params)
	if err := params.Err(); err != nil {
		return listQuery{}, err
	}

	if query.pageSize > maxPageSize {
		return listQuery{}, document.Errorf("page_size", "must be under %d", maxPageSize+1)
	}
	if len(tagValues) > len(tagKeys) {
		return listQuery{}, document.Errorf("tag_value",
			"each goes with the tag_key in the same place, and there are more values than keys")
	}
	// A query that matches nothing never reaches the service, but it must be refused in the same way.
	if err := service.CheckFilterText(slices.Concat(tagKeys, tagValues, []string{namePrefix})...); err != nil {
		return listQuery{}, err
	}

	query.filter = api.Filter{NamePrefix: namePrefix, States: query.state.containerStates()}
	query.matchesNothing = query.state != "" && len(query.filter.States) == 0
	query.addTags(tagKeys, tagValues)
	return query, nil
}

// addTags limits the query to tasks that have the given tags. A key with no value matches any value.
func (q *listQuery) addTags(keys, values []string) {
	q.filter.Labels = map[string]string{}
	for i, key := range keys {
		if i >= len(values) || values[i] == "" {
			q.filter.LabelNames = append(q.filter.LabelNames, key)
			continue
		}
		if earlier, repeated := q.filter.Labels[key]; repeated && earlier != values[i] {
			q.matchesNothing = true
		}
		q.filter.Labels[key] = values[i]
	}
}

// findTasks returns the tasks that match a query. It returns more than a page of them if there is another page.
//
// The states of TES are finer than berth's: a failed container, for example, is
// either EXECUTOR_ERROR or SYSTEM_ERROR. So some of what the service returns may
// be dropped here, and it can take several batches to fill a page.
func (h *handlers) findTasks(call httpapi.Call, query listQuery) ([]service.ContainerStatus, error) {
	if query.matchesNothing {
		return nil, nil
	}

	var matches []service.ContainerStatus
	nextBatch := service.Page{After: query.after, Limit: max(query.pageSize, service.DefaultPageSize) + 1}
	for len(matches) <= query.pageSize {
		batch, err := h.service.ListContainerStatuses(call.Context(), call.Caller, query.filter, nextBatch)
		if err != nil {
			return nil, err
		}

		matches = slices.Grow(matches, len(batch))
		for _, status := range batch {
			if query.state == "" || stateOf(status) == query.state {
				matches = append(matches, status)
			}
		}
		if len(batch) < nextBatch.Limit {
			break
		}
		nextBatch.After = batch[len(batch)-1].ID
	}
	return matches, nil
}
