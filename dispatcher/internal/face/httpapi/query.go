package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/document"
)

// A Query holds the query parameters of a request, which are read with [Param.Read].
//
// It remembers the first error, so that a route can read all its parameters and
// then check [Query.Err] once.
type Query struct {
	values url.Values
	err    error
}

// Err returns the first error that was found in the query, or nil.
func (q *Query) Err() error { return q.err }

// AddError records an error, unless it is nil or an earlier one has been recorded.
func (q *Query) AddError(err error) {
	if q.err == nil {
		q.err = err
	}
}

// parseQuery parses the query of a request, and refuses the parameters that its route does not take.
func parseQuery(req *http.Request, route *Route) (*Query, error) {
	values, err := url.ParseQuery(req.URL.RawQuery)
	if err != nil {
		return nil, Problemf(http.StatusBadRequest, "the query is malformed: %v", err)
	}
	if route.CamelCaseQuery {
		addSnakeCaseNames(values)
	}
	if !route.IgnoreUnknownQuery {
		for name := range values {
			if !slices.ContainsFunc(route.Query, func(p Parameter) bool { return p.describe().Name == name }) {
				return nil, unknownParameter(name, route.Query)
			}
		}
	}
	return &Query{values: values}, nil
}

// startOfWord matches the last letter of a word and the first of the next, in a camelCase name.
var startOfWord = regexp.MustCompile(`([a-z])([A-Z])`)

// addSnakeCaseNames gives each parameter its snake_case name too, unless the query already has that.
func addSnakeCaseNames(values url.Values) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		snakeCase := strings.ToLower(startOfWord.ReplaceAllString(name, "${1}_$2"))
		if !values.Has(snakeCase) {
			values[snakeCase] = values[name]
		}
	}
}

func unknownParameter(name string, known []Parameter) error {
	names := make([]string, len(known))
	for i, parameter := range known {
		names[i] = parameter.describe().Name
	}
	return document.Errorf(name, "unknown parameter; this route takes %s", cmp.Or(strings.Join(names, ", "), "none"))
}
