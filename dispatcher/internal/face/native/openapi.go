package native

import (
	"encoding"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// An about is what the API's description says of a route. One with no summary is left out.
type about struct {
	summary     string
	status      int
	body, reply reflect.Type // nil if it is not JSON
}

func gives[Reply any](summary string) about {
	return about{summary: summary, status: http.StatusOK, reply: reflect.TypeFor[Reply]()}
}

func takes[Body, Reply any](status int, summary string) about {
	return about{summary, status, reflect.TypeFor[Body](), reflect.TypeFor[Reply]()}
}

// These are the parts of OpenAPI 3.1 that the description uses.
type (
	description struct {
		OpenAPI    string                          `json:"openapi"`
		Info       map[string]string               `json:"info"`
		Security   []map[string][]string           `json:"security"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components struct {
			SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
		} `json:"components"`
	}
	operation struct {
		Summary    string             `json:"summary"`
		Parameters []parameter        `json:"parameters,omitempty"`
		Body       *content           `json:"requestBody,omitzero"`
		Responses  map[string]content `json:"responses"`
	}
	parameter struct {
		Name     string             `json:"name"`
		In       string             `json:"in"`
		Required bool               `json:"required,omitzero"`
		Schema   *jsonschema.Schema `json:"schema"`
	}
	content struct {
		Description string                                   `json:"description"`
		Content     map[string]map[string]*jsonschema.Schema `json:"content,omitempty"`
	}
)

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// describe returns the description of berth's own routes. TES has its own.
func describe(routes []route, version string) description {
	d := description{OpenAPI: "3.1.0", Info: map[string]string{"title": "berth", "version": version},
		Security: []map[string][]string{{"token": {}}}, Paths: map[string]map[string]operation{}}
	d.Components.SecuritySchemes = map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}}
	for _, r := range routes {
		if r.summary == "" {
			continue
		}
		method, path, _ := strings.Cut(r.pattern, " ")
		op := operation{Summary: r.summary, Responses: map[string]content{strconv.Itoa(r.status): contentOf(http.StatusText(r.status), "application/json", r.reply),
			"default": contentOf("A refusal", "application/problem+json", reflect.TypeFor[api.Problem]())}}
		if r.body != nil {
			op.Body = new(contentOf("", "application/json", r.body))
		}
		for _, match := range pathParameter.FindAllStringSubmatch(path, -1) {
			op.Parameters = append(op.Parameters, parameter{match[1], "path", true, &jsonschema.Schema{Type: "string"}})
		}
		for _, name := range r.query {
			if name != anyParameter {
				op.Parameters = append(op.Parameters, parameter{name, "query", false, &jsonschema.Schema{Type: "string"}})
			}
		}
		if d.Paths[path] == nil {
			d.Paths[path] = map[string]operation{}
		}
		d.Paths[path][strings.ToLower(method)] = op
	}
	return d
}

func contentOf(words, mediaType string, body reflect.Type) content {
	if body == nil {
		return content{Description: words}
	}
	reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true, AllowAdditionalProperties: true, RequiredFromJSONSchemaTags: true, Mapper: asWritten}
	schema := reflector.ReflectFromType(body)
	schema.Version = ""
	return content{words, map[string]map[string]*jsonschema.Schema{mediaType: {"schema": schema}}}
}

// asWritten returns the schema of a type that writes itself, or nil.
func asWritten(t reflect.Type) *jsonschema.Schema {
	switch {
	case t == reflect.TypeFor[container.CPUs]():
		return &jsonschema.Schema{Type: "number"}
	case t != reflect.TypeFor[time.Time]() && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	default:
		return nil
	}
}
