package native

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/tes"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

const largestTaskPage = 2047

func (s *server) tesRoutes(owners, everyone []api.Role) (routes []route) {
	lenient := []string{anyParameter}
	for _, prefix := range []string{"/ga4gh/tes/v1", "/v1"} {
		routes = append(routes,
			route{"GET " + prefix + "/service-info", everyone, lenient, s.serviceInfo, about{}},
			route{"GET " + prefix + "/tasks/service-info", everyone, lenient, s.oldServiceInfo, about{}},
			route{"POST " + prefix + "/tasks", owners, lenient, s.led(s.createTask), about{}},
			route{"GET " + prefix + "/tasks", everyone, lenient, s.listTasks, about{}},
			route{"GET " + prefix + "/tasks/{id}", everyone, lenient, s.getTask, about{}},
			route{"POST " + prefix + "/tasks/{id}", owners, lenient, s.led(s.cancelTask), about{}},
		)
	}
	return routes
}

func (s *server) serviceInfo(c call) error {
	return reply(c, http.StatusOK, tes.NewService(s.Config, c.caller.Owner, s.Version))
}

func (s *server) oldServiceInfo(c call) error {
	return reply(c, http.StatusOK, tes.NewService(s.Config, c.caller.Owner, s.Version).Old())
}

func (s *server) createTask(c call) error {
	id, err := s.submitTask(c)
	if problem, ok := errors.AsType[*document.Error](err); ok {
		return tes.Reword(problem)
	}
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, tes.Task{ID: id.String()})
}

func (s *server) submitTask(c call) (container.ID, error) {
	var request container.Request
	var tags map[string]string
	_, err := c.body.parse(func(data []byte) (err error) {
		request, tags, err = tes.Parse(data)
		return err
	})
	if err == nil {
		err = s.prepare(c, &request)
	}
	if err == nil && s.usesEngine(request) {
		err = s.checkEngine(c)
	}
	if err != nil {
		return 0, err
	}
	request.Labels = tags
	submission := model.Submit{Requests: []container.Request{request}}
	s.reserveForInputs(c.Context(), submission.Requests)
	answer, err := s.ask(c, submission)
	if err != nil {
		return 0, err
	}
	return answer.Groups[0].First, nil
}

func (c call) viewer(q *query) tes.Viewer {
	return tes.Viewer{View: param(q, "view", "MINIMAL, BASIC or FULL", tes.ParseView), Agent: c.UserAgent(), Redacted: c.redacted()}
}

// glanceAt returns a task by its id. Another user's is as good as absent.
func (s *server) glanceAt(c call, name string) (store.Glance, error) {
	var id container.ID
	if id.UnmarshalText([]byte(name)) == nil {
		owner, _ := c.scope("") // it names no other
		if glance, err := s.Store.Glance(c.Context(), id, owner); !errors.Is(err, store.ErrNotFound) {
			return glance, err
		}
	}
	return store.Glance{}, problem(http.StatusNotFound, "there is no task %q", name)
}

func (s *server) getTask(c call) error {
	q := c.query()
	viewer := c.viewer(q)
	glance, err := s.glanceAt(c, c.PathValue("id"))
	if err := cmp.Or(q.err(), err); err != nil {
		return err
	}
	tasks, err := s.showTasks(c, viewer, []store.Glance{glance})
	if err != nil || len(tasks) == 0 {
		return cmp.Or[error](err, problem(http.StatusNotFound, "%s has just been purged", glance.ID))
	}
	return reply(c, http.StatusOK, tasks[0])
}

func (s *server) showTasks(c call, viewer tes.Viewer, glances []store.Glance) ([]tes.Task, error) {
	tasks := make([]tes.Task, 0, len(glances))
	if viewer.View == tes.Minimal {
		for _, glance := range glances {
			tasks = append(tasks, tes.Task{ID: glance.ID.String(), State: tes.StateOf(glance)})
		}
		return tasks, nil
	}
	details, err := s.Store.Details(c.Context(), glances)
	for i := range details {
		tasks = append(tasks, viewer.Show(&details[i]))
	}
	return tasks, err
}

func (s *server) listTasks(c call) error {
	q := c.query()
	viewer, state := c.viewer(q), param(q, "state", "a state of a task, such as RUNNING", tes.ParseState)
	after, limit := container.ID(q.number("page_token")), int(cmp.Or(q.number("page_size"), defaultPage))
	if limit > largestTaskPage {
		q.note(document.Errorf("page_size", "must be under %d", largestTaskPage+1))
	}
	filter, possible := c.taskFilter(q, state)
	if err := q.err(); err != nil {
		return err
	}
	var glances []store.Glance
	for more := possible; more && len(glances) <= limit; { // a state of TES may be only a part of one of berth's
		found, err := s.Store.Glances(c.Context(), filter, after, max(limit, defaultPage)+1)
		if err != nil {
			return err
		}
		if more = len(found) > max(limit, defaultPage); more {
			after = found[len(found)-1].ID
		}
		glances = append(glances, slices.DeleteFunc(found, func(g store.Glance) bool { return state != "" && tes.StateOf(g) != state })...)
	}
	var page tes.Page
	if len(glances) > limit {
		glances, page.NextPageToken = glances[:limit], cursorOf(glances[limit-1].ID)
	}
	var err error
	if page.Tasks, err = s.showTasks(c, viewer, glances); err != nil {
		return err
	}
	return reply(c, http.StatusOK, page)
}

// taskFilter also reports whether any task could match.
func (c call) taskFilter(q *query, state tes.State) (f api.Filter, possible bool) {
	f = api.Filter{NamePrefix: q.Get("name_prefix"), States: state.Within(), Labels: map[string]string{}}
	f.Owner, _ = c.scope("") // it names no other
	keys, values := q.Values["tag_key"], q.Values["tag_value"]
	if len(values) > len(keys) {
		q.note(document.Errorf("tag_value", "each goes with the tag_key in the same place, and there are more values than keys"))
	}
	for _, text := range slices.Concat(keys, values, []string{f.NamePrefix}) {
		q.note(container.CheckName("a filter", text))
	}
	possible = state == "" || len(f.States) > 0
	for i, key := range keys {
		if i >= len(values) || values[i] == "" {
			f.LabelNames = append(f.LabelNames, key)
			continue
		}
		possible = possible && cmp.Or(f.Labels[key], values[i]) == values[i]
		f.Labels[key] = values[i]
	}
	return f, possible
}

func (s *server) cancelTask(c call) error {
	name, ok := strings.CutSuffix(c.PathValue("id"), ":cancel")
	if !ok {
		c.w.Header().Set("Allow", http.MethodGet)
		return problem(http.StatusMethodNotAllowed, "a task takes GET; to cancel it, add :cancel")
	}
	glance, err := s.glanceAt(c, name)
	if err == nil {
		_, err = s.ask(c, model.Change{Verb: model.Cancel, Match: model.Selector{IDs: []container.ID{glance.ID}}})
	}
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, struct{}{})
}
