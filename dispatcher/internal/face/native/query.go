package native

import (
	"cmp"
	"encoding"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

const (
	defaultPage = 256
	largestPage = 10_000

	// anyParameter, among those that a route takes, has it ignore the ones that it does not know.
	anyParameter = "*"
)

// checkQuery refuses a parameter that the route would ignore, since a
// mistyped filter would otherwise select everything.
func checkQuery(req *http.Request, known []string) error {
	values, err := url.ParseQuery(req.URL.RawQuery)
	if err != nil {
		return problem(http.StatusBadRequest, "the query is malformed: %v", err)
	}
	for name := range values {
		if !slices.Contains(known, name) && !slices.Contains(known, anyParameter) {
			return document.Errorf(name, "unknown parameter; this route takes %s", cmp.Or(strings.Join(known, ", "), "none"))
		}
	}
	return nil
}

// A query reads parameters, and keeps the first thing that is wrong with them.
// An empty parameter is as good as none.
type query struct {
	url.Values
	problem *document.Error
}

func (c call) query() *query { return &query{Values: c.URL.Query()} }

func (q *query) err() error {
	if q.problem == nil {
		return nil
	}
	return q.problem
}

func (q *query) note(problem *document.Error) { q.problem = cmp.Or(q.problem, problem) }

func param[T any](q *query, name, want string, parse func(string) (T, error)) T {
	var value T
	if text := q.Get(name); text != "" {
		var err error
		if value, err = parse(text); err != nil {
			q.note(document.Errorf(name, "%q is not %s", text, want))
		}
	}
	return value
}

func (q *query) number(name string) int64 {
	return int64(param(q, name, "a whole number", func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 62) }))
}

func (q *query) flag(name string) bool { return param(q, name, "true or false", strconv.ParseBool) }

func (q *query) time(name string) time.Time {
	return param(q, name, "a time such as 2026-01-31T09:30:00Z", func(text string) (time.Time, error) {
		return time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")) // an unescaped + arrives as a space
	})
}

func idParam[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](q *query, name, want string) T {
	return param(q, name, want, func(text string) (id T, err error) {
		err = P(&id).UnmarshalText([]byte(text))
		return id, err
	})
}

func (q *query) group() container.GroupID {
	return idParam[container.GroupID](q, "group", "a group id such as g-12")
}

func (q *query) container(name string) container.ID {
	return idParam[container.ID](q, name, "a container id such as c-12")
}

func (q *query) node() container.NodeID {
	return idParam[container.NodeID](q, "node", "a node id such as n-12")
}

// limit gives a larger page than the largest as that one, with a cursor for the rest.
func (q *query) limit() int { return int(min(cmp.Or(q.number("limit"), defaultPage), largestPage)) }

func (q *query) states() []container.State {
	var states []container.State
	for name := range strings.SplitSeq(strings.Join(q.Values["state"], ","), ",") {
		if state := container.State(name); name != "" && !slices.Contains(states, state) {
			q.note(checkState(state))
			states = append(states, state)
		}
	}
	return states
}

func checkState(state container.State) *document.Error {
	if state == "" || slices.Contains(container.States(), state) {
		return nil
	}
	return document.Errorf("state", "%q is not a state; write one of %s", state, strings.Trim(fmt.Sprint(container.States()), "[]"))
}

func (q *query) labels() map[string]string {
	labels := map[string]string{}
	for _, pair := range q.Values["label"] {
		name, value, ok := strings.Cut(pair, "=")
		switch before, twice := labels[name]; {
		case pair == "":
		case !ok:
			q.note(document.Errorf("label", "%q has no value; write label=KEY=VALUE", pair))
		case twice && before != value:
			q.note(document.Errorf("label", "%q is given two values, and a container has only one", name))
		default:
			labels[name] = value
		}
	}
	q.note(container.CheckLabels(labels))
	return labels
}

func cursorOf(last container.ID) string { return strconv.FormatInt(int64(last), 10) }
