// Package native serves berth's HTTP routes. Writes go through the loop, on
// whichever dispatcher leads; reads go to SQL or to the published summary, and never wait for it.
package native

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/face/dashboard"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/store"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// commitPatience is how long a caller waits for the loop before it gets a 503.
const commitPatience = time.Minute

// Parts is what the routes are served from.
type Parts struct {
	Config     *config.Config
	Driver     cloud.Capabilities
	Seat       *leader.Seat
	Store      *store.Store
	Relay      http.Handler // serves [wire.FilesPath]
	Programs   http.Handler // serves [wire.ProgramPath]; nil if nodes need none
	Metrics    http.Handler
	Storage    *storage.Access
	AdminToken string
	Version    string
	Log        *slog.Logger

	// CheckEngine, if set, says why nodes could not run an image, if they could not.
	CheckEngine func(ctx context.Context) error
}

type server struct {
	Parts
	keys   sync.Map // the idempotency keys that are in use; see [server.holdKey]
	intake *intake
	hosts  []string // see [hostsOf]
}

// A call is a request from a known caller.
type call struct {
	*http.Request
	w      http.ResponseWriter
	caller api.Grant
	body   *body
	term   *leader.Term // of a route that is [server.led]
}

// A route returns an error only if it has not begun to reply.
type route struct {
	pattern string
	roles   []api.Role // besides admin
	query   []string   // the parameters that it takes
	serve   func(call) error
	about
}

func (s *server) routes() []route {
	var (
		owners    = []api.Role{api.User}
		watchers  = []api.Role{api.Viewer, api.Operator}
		operators = []api.Role{api.Operator}
		everyone  = slices.Concat(owners, watchers)
	)
	routes := []route{
		{"POST /api/v1/containers", owners, nil, s.led(s.submit), takes[api.Submission, api.Submitted](http.StatusCreated, "Submit containers, all or none")},
		{"GET /api/v1/containers", everyone, strings.Fields("state owner group label has_label name_prefix first last ended_since limit cursor"),
			s.listContainers, gives[api.Containers]("List containers")},
		{"GET /api/v1/containers/{id}", everyone, nil, s.getContainer, gives[api.Container]("Show a container")},
		{"GET /api/v1/containers/{id}/logs", owners, strings.Fields("follow attempt offset"), s.logs, about{summary: "Read a container's output, as text", status: http.StatusOK}},
		{"GET /api/v1/containers/{id}/why", everyone, []string{"at"}, s.why, gives[api.Why]("Tell a container's story")},
		{"GET /api/v1/events", everyone, strings.Fields("owner group label first last cursor"), s.events, about{summary: "Follow changes of state, as server-sent events", status: http.StatusOK}},
		{"GET /api/v1/nodes", watchers, nil, s.listNodes, gives[api.Nodes]("List the pool")},
		{"GET /api/v1/status", everyone, nil, s.status, gives[api.Status]("Show queue against nodes")},
		{"GET /api/v1/why", everyone, []string{"at"}, s.whyCluster, gives[api.ClusterWhy]("Tell the cluster's story")},
		{"GET /api/v1/history", everyone, strings.Fields("since until"), s.history, gives[api.History]("Show queue against nodes over time")},
		{"GET /api/v1/cloud", watchers, nil, s.led(s.cloud), gives[api.Cloud]("Show the token buckets, and what is barred")},
		{"GET /api/v1/owners", everyone, nil, s.led(s.owners), gives[api.Owners]("List owners, with their shares and use")},
		{"GET /api/v1/usage", everyone, strings.Fields("since until by"), s.usage, gives[api.Usage]("Report cost and CPU time")},
		{"GET /api/v1/settings", watchers, nil, s.settings, gives[config.Config]("Show the settings that scheduling depends on")},
		{"GET /api/v1/decisions", watchers, strings.Fields("since until action type reason container node latest limit cursor"), s.listDecisions, gives[api.Decisions]("List decisions")},
		{"GET /api/v1/whoami", everyone, nil, s.whoami, gives[api.Caller]("Show whose token this is")},
		{"POST /api/v1/tokens", nil, nil, s.createToken, takes[api.Grant, api.Token](http.StatusCreated, "Make a token")},
		{"GET /api/v1/tokens", nil, nil, s.listTokens, gives[api.Tokens]("List tokens")},
		{"DELETE /api/v1/tokens/{id}", nil, nil, s.revokeToken, about{summary: "Revoke a token", status: http.StatusNoContent}},
		{"GET /metrics", watchers, []string{anyParameter}, s.metrics, about{summary: "Read the metrics, as Prometheus does", status: http.StatusOK}},
	}
	for _, verb := range []model.Verb{model.Cancel, model.Hold, model.Release, model.Prioritize} {
		routes = append(routes, route{"POST /api/v1/containers/" + string(verb), owners, nil, s.led(func(c call) error { return s.change(c, verb) }),
			takes[api.Change, api.Changed](http.StatusOK, "Act on the containers that match")})
	}
	for _, verb := range []model.NodeVerb{model.HoldNode, model.DrainNode, model.ResumeNode, model.TerminateNode} {
		routes = append(routes, route{"POST /api/v1/nodes/{id}/" + string(verb), operators, nil, s.led(func(c call) error { return s.commandNode(c, verb) }), gives[api.Changed]("Act on a node")})
	}
	return append(routes, s.tesRoutes(owners, everyone)...)
}

// A Handler serves all routes.
type Handler struct {
	server *server
	mux    *routeMux
}

// A routeMux remembers its patterns.
type routeMux struct {
	http.ServeMux
	patterns []string
}

func (m *routeMux) HandleFunc(pattern string, serve func(http.ResponseWriter, *http.Request)) {
	m.patterns = append(m.patterns, pattern)
	m.ServeMux.HandleFunc(pattern, serve)
}

func (m *routeMux) Handle(pattern string, h http.Handler) { m.HandleFunc(pattern, h.ServeHTTP) }

// Patterns returns the method and path of every route, so that the manual and the tests of access can be held to them.
func (h *Handler) Patterns() []string { return slices.Clone(h.mux.patterns) }

func (h *Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if !h.server.intake.admit(w, req) {
		return
	}
	if err := h.server.checkSite(req); err != nil {
		h.server.fail(w, req, err)
		return
	}
	h.mux.ServeHTTP(w, req)
}

// NewHandler returns the handler of all routes.
func NewHandler(parts Parts) *Handler {
	s, mux := &server{Parts: parts, intake: newIntake(), hosts: hostsOf(parts.Config)}, &routeMux{}
	for _, r := range s.routes() {
		mux.HandleFunc(r.pattern, func(w http.ResponseWriter, req *http.Request) { s.fail(w, req, s.serve(r, call{Request: req, w: w})) })
	}
	agents := s.led(func(c call) error { c.term.Agents.ServeHTTP(c.w, c.Request); return nil }) // an agent proves itself in its hello
	mux.HandleFunc("GET "+wire.Path, func(w http.ResponseWriter, req *http.Request) { s.fail(w, req, agents(call{Request: req, w: w})) })
	mux.Handle("POST "+wire.FilesPath+"{attempt}/{verb}", s.Relay)
	if s.Programs != nil {
		mux.Handle("GET "+wire.ProgramPath+"{sha256}", s.Programs)
	}
	described := sync.OnceValue(func() description { return describe(s.routes(), s.Version) })
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, "application/json", described())
	})
	dashboard.Register(mux)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeText(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, req *http.Request) { s.fail(w, req, s.ready(w, req)) })
	mux.ServeMux.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) { s.fail(w, req, noRoute(&mux.ServeMux, w, req)) })
	return &Handler{s, mux}
}

func (s *server) serve(r route, c call) (err error) {
	if c.caller, err = s.authenticate(c.Request); err != nil {
		return err
	}
	if c.caller.Role != api.Admin && !slices.Contains(r.roles, c.caller.Role) {
		return problem(http.StatusForbidden, "a token with the role %s may not do this; ask an admin for another", c.caller.Role)
	}
	if err := checkQuery(c.Request, r.query); err != nil {
		return err
	}
	c.body = &body{intake: s.intake, w: c.w, req: c.Request}
	defer c.body.release()
	return r.serve(c)
}

// led has a route served by the dispatcher that leads.
func (s *server) led(serve func(call) error) func(call) error {
	return func(c call) (err error) {
		if c.term, err = s.Seat.Pass(c.w, c.Request, c.caller); c.term == nil {
			return err
		}
		return serve(c)
	}
}

func (s *server) ask(c call, event model.Event) (model.Answer, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context()), commitPatience)
	defer cancel()
	for term := c.term; term != nil; term = s.Seat.Next(ctx, term) {
		if answer, err := term.Loop.Ask(ctx, event); !errors.Is(err, loop.ErrStopped) {
			return answer, err
		}
	}
	return model.Answer{}, leader.ErrNoLeader
}

func (s *server) ready(w http.ResponseWriter, req *http.Request) error {
	if !s.Seat.Led() || len(s.Store.Warnings()) > 0 {
		return loop.ErrUnavailable
	}
	if err := s.Store.Ping(req.Context()); err != nil {
		return err
	}
	writeText(w, "ok\n")
	return nil
}

func noRoute(mux *http.ServeMux, w http.ResponseWriter, req *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: req.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return problem(http.StatusNotFound, "there is no route %q; the API is under /api/v1, and TES at /v1/tasks", req.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return problem(http.StatusMethodNotAllowed, "%q takes %s", req.URL.Path, strings.Join(allowed, " or "))
}
