package native

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
	"github.com/berth-dispatch/berth/lib/storage"
)

// visible returns the container in the path. Another user's is as good as absent.
func (s *server) visible(c call) (api.Container, error) {
	var id container.ID
	if err := id.UnmarshalText([]byte(c.PathValue("id"))); err != nil {
		return api.Container{}, problem(http.StatusNotFound, "%v", err)
	}
	found, err := s.Store.Container(c.Context(), id)
	if errors.Is(err, store.ErrNotFound) || err == nil && c.caller.Role == api.User && found.Owner != c.caller.Owner {
		return api.Container{}, problem(http.StatusNotFound, "there is no container %s", id)
	}
	return found, err
}

// redacted reports whether the caller may not read commands, environments or output.
func (c call) redacted() bool { return c.caller.Role != api.Admin && c.caller.Role != api.User }

// redact removes what the caller's role may not read.
func (c call) redact(found *api.Container) {
	if c.redacted() {
		found.Command, found.Env, found.Executors, found.Inputs = nil, nil, nil, withoutContent(found.Inputs)
		for i := range found.Inputs {
			found.Inputs[i].URL = storage.Redacted(found.Inputs[i].URL)
		}
	}
}

func withoutContent(inputs []container.Input) []container.Input {
	inputs = slices.Clone(inputs)
	for i := range inputs {
		inputs[i].Content = nil
	}
	return inputs
}

func (s *server) getContainer(c call) error {
	found, err := s.visible(c)
	if err != nil {
		return err
	}
	c.redact(&found)
	return reply(c, http.StatusOK, found)
}

// filter reads the parameters that select containers. Those of a user select only that user's.
func (c call) filter(q *query) (api.Filter, error) {
	owner, err := c.scope(q.Get("owner"))
	q.note(container.CheckName("owner", owner))
	for _, text := range append(q.Values["has_label"], q.Get("name_prefix")) {
		q.note(container.CheckName("a filter", text))
	}
	return api.Filter{States: q.states(), LabelNames: q.Values["has_label"], NamePrefix: q.Get("name_prefix"), Owner: owner, Group: q.group(), Labels: q.labels(),
		First: q.container("first"), Last: q.container("last"), EndedSince: q.time("ended_since")}, err
}

func (s *server) listContainers(c call) error {
	q := c.query()
	filter, err := c.filter(q)
	after, limit := container.ID(q.number("cursor")), q.limit()
	if err := cmp.Or(err, q.err()); err != nil {
		return err
	}
	found, err := s.Store.Containers(c.Context(), filter, after, limit+1)
	if err != nil {
		return err
	}
	page := api.Containers{Containers: found}
	if len(found) > limit {
		page = api.Containers{Containers: found[:limit], NextCursor: cursorOf(found[limit-1].ID)}
	}
	for i := range page.Containers {
		c.redact(&page.Containers[i])
		page.Containers[i].Inputs = withoutContent(page.Containers[i].Inputs)
	}
	return reply(c, http.StatusOK, page)
}

func (s *server) change(c call, verb model.Verb) error {
	body, _, err := readBody[api.Change](c)
	if err != nil {
		return err
	}
	if problem := checkChange(body, verb); problem != nil {
		return problem
	}
	match := model.Selector{IDs: body.IDs, State: body.State}
	if match.Owner, err = c.scope(body.Owner); err != nil {
		return err
	}
	if match.Groups, err = s.selectGroups(c, body); err != nil {
		return err
	}
	// To the loop an empty list is no condition; here it is one that nothing meets.
	if body.IDs != nil && len(body.IDs) == 0 || len(body.Labels) > 0 && len(match.Groups) == 0 {
		return reply(c, http.StatusOK, api.Changed{})
	}
	answer, err := s.ask(c, model.Change{Verb: verb, Match: match, Priority: *cmp.Or(body.Priority, new(0)), DryRun: body.DryRun})
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, api.Changed{Count: answer.Count})
}

func checkChange(body api.Change, verb model.Verb) *document.Error {
	switch {
	case len(body.IDs) == 0 && body.Group == 0 && body.Owner == "" && len(body.Labels) == 0 && body.State == "" && !body.All:
		return document.Errorf("", `nothing is selected; give any of ids, group, owner, labels and state, or "all": true`)
	case verb == model.Prioritize && body.Priority == nil:
		return document.Errorf("priority", "required; a higher one goes first")
	case verb != model.Prioritize && body.Priority != nil:
		return document.Errorf("priority", "only prioritize takes it; remove it")
	}
	return cmp.Or(checkState(body.State), container.CheckLabels(body.Labels))
}

// selectGroups turns the group and labels of a change into the groups that match both.
func (s *server) selectGroups(c call, body api.Change) (groups []container.GroupID, err error) {
	if len(body.Labels) > 0 {
		groups, err = s.Store.Labelled(c.Context(), body.Labels)
		return slices.DeleteFunc(groups, func(g container.GroupID) bool { return body.Group != 0 && g != body.Group }), err
	}
	if body.Group != 0 {
		groups = append(groups, body.Group)
	}
	return groups, nil
}
