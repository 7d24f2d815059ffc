package store

import (
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// A groupHead is the few fields of a group that stay small, however large its request is.
// Events and brief listings need no more.
type groupHead struct {
	name        string
	first       container.ID
	firstIndex  int
	maxAttempts int
	submitted   nanos
}

func readGroupHeads(t tx, ids []container.GroupID) (map[container.GroupID]groupHead, error) {
	// The first index has no column. Few requests have one, and the others need not be fetched or parsed.
	const query = `
		SELECT id, name, first_id, max_attempts, submitted_at,
			CASE WHEN request LIKE '%%"first_index"%%' THEN request ELSE '' END
		FROM container_groups
		WHERE id %s`
	type indexedRequest struct {
		FirstIndex int `json:"first_index"`
	}
	var (
		id, first, maxAttempts, submitted int64
		name, request                     string
	)
	heads := make(map[container.GroupID]groupHead, len(ids))
	err := scanByIDs(t, query, ids, []any{&id, &name, &first, &maxAttempts, &submitted, &request}, func() {
		head := groupHead{
			name:        name,
			first:       container.ID(first),
			maxAttempts: int(maxAttempts),
			submitted:   nanos(submitted),
		}
		if request != "" {
			head.firstIndex = decodeJSON[indexedRequest](request).FirstIndex
		}
		heads[container.GroupID(id)] = head
	})
	return heads, err
}

// indexOf returns the index of one of the group's containers.
func (g groupHead) indexOf(id container.ID) int { return g.firstIndex + int(id-g.first) }

func fillInGroupHeads(t tx, containers []api.Container) error {
	heads, err := readGroupHeads(t, groupsOf(containers))
	if err != nil {
		return err
	}
	for i := range containers {
		c := &containers[i]
		if head, ok := heads[c.Group]; ok {
			c.Name = head.name
			c.Index = head.indexOf(c.ID)
			c.MaxAttempts = head.maxAttempts
			c.SubmittedAt = head.submitted.time()
			c.Reason = c.Reason.For(c.Index)
		}
	}
	return nil
}
