// Package tes serves the GA4GH Task Execution Service API, version 1.1. A task
// is a request for one container, and has that container's id. docs/tes.md
// describes the routes.
//
// Clients are stricter than the specification, and some fail on any field that
// they do not know. So a task is shown with only the fields that were submitted
// or are required, and what berth adds goes in metadata and system_logs.
package tes

import (
	"net/http"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/service"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// handlers holds what the routes are served from.
type handlers struct {
	service *service.Service
}

// Protocol returns the TES API.
func Protocol(svc *service.Service) httpapi.Protocol {
	h := &handlers{service: svc}

	// The specification gives the first prefix, and many clients use the second.
	var routes []httpapi.Route
	for _, prefix := range []string{"/ga4gh/tes/v1", "/v1"} {
		routes = append(routes, h.routes(prefix)...)
	}
	// Clients send parameters from other versions of the specification, and in the spelling of protocol buffers.
	for i := range routes {
		routes[i].IgnoreUnknownQuery = true
		routes[i].CamelCaseQuery = true
	}

	return httpapi.Protocol{
		Routes:       routes,
		Authenticate: httpapi.AuthenticateToken,
		WriteError:   httpapi.WriteProblem,
	}
}

// routes returns the routes under one prefix. They have no Doc, because TES has an OpenAPI document of its own.
func (h *handlers) routes(prefix string) []httpapi.Route {
	return []httpapi.Route{
		{Pattern: "GET " + prefix + "/service-info", Permission: service.ReadWork, Serve: h.getServiceInfo},
		{Pattern: "GET " + prefix + "/tasks/service-info", Permission: service.ReadWork, Serve: h.getLegacyServiceInfo},
		{Pattern: "GET " + prefix + "/tasks", Permission: service.ReadWork, Serve: h.listTasks},
		{Pattern: "GET " + prefix + "/tasks/{id}", Permission: service.ReadWork, Serve: h.getTask},
		{
			Pattern: "POST " + prefix + "/tasks", Permission: service.WriteWork, NeedsLeader: true,
			Serve: h.createTask, TaskName: nameOfTask,
		},
		{Pattern: "POST " + prefix + "/tasks/{id}", Permission: service.WriteWork, NeedsLeader: true, Serve: h.cancelTask},
	}
}

func (h *handlers) createTask(call httpapi.Call) error {
	var request container.Request
	var tags map[string]string
	err := call.ParseBody(func(body []byte) (err error) {
		request, tags, err = parseTask(body)
		return err
	})
	if err != nil {
		return withTaskField(err)
	}

	id, err := h.service.SubmitTask(call.Context(), call.Caller, request, tags)
	if err != nil {
		return withTaskField(err)
	}
	return httpapi.Reply(call, http.StatusOK, task{ID: id.String()})
}

func (h *handlers) getTask(call httpapi.Call) error {
	view := viewParam.Read(call.Query)
	if err := call.Query.Err(); err != nil {
		return err
	}
	status, err := h.findTask(call, call.PathValue("id"))
	if err != nil {
		return err
	}

	tasks, err := h.showTasks(call, view, []service.ContainerStatus{status})
	if err != nil {
		return err
	}
	if len(tasks) == 0 {
		return httpapi.Problemf(http.StatusNotFound, "%s has just been purged", status.ID)
	}
	return httpapi.Reply(call, http.StatusOK, tasks[0])
}

// cancelTask serves POST /tasks/{id}:cancel. A pattern cannot match part of a
// segment of the path, so the suffix arrives as part of the id.
func (h *handlers) cancelTask(call httpapi.Call) error {
	taskID, ok := strings.CutSuffix(call.PathValue("id"), ":cancel")
	if !ok {
		call.Writer.Header().Set("Allow", http.MethodGet)
		return httpapi.Problemf(http.StatusMethodNotAllowed, "a task takes GET; to cancel it, add :cancel")
	}
	status, err := h.findTask(call, taskID)
	if err != nil {
		return err
	}

	change := api.Change{IDs: []container.ID{status.ID}}
	if _, err := h.service.Change(call.Context(), call.Caller, model.Cancel, change); err != nil {
		return err
	}
	return httpapi.Reply(call, http.StatusOK, struct{}{})
}

// findTask returns the status of a task's container.
func (h *handlers) findTask(call httpapi.Call, taskID string) (service.ContainerStatus, error) {
	var id container.ID
	if err := id.UnmarshalText([]byte(taskID)); err != nil {
		return service.ContainerStatus{}, noSuchTask(taskID)
	}

	status, err := h.service.ContainerStatus(call.Context(), call.Caller, id)
	if err != nil && service.AsError(err).Kind == service.NotFound {
		return service.ContainerStatus{}, noSuchTask(taskID)
	}
	return status, err
}

func noSuchTask(taskID string) error {
	return httpapi.Problemf(http.StatusNotFound, "there is no task %q", taskID)
}

// showTasks returns containers as tasks. Workflow engines poll the minimal view, so that one needs no further query.
func (h *handlers) showTasks(call httpapi.Call, view view, statuses []service.ContainerStatus) ([]task, error) {
	tasks := make([]task, 0, len(statuses))
	if view == minimalView {
		for _, status := range statuses {
			tasks = append(tasks, task{ID: status.ID.String(), State: stateOf(status)})
		}
		return tasks, nil
	}

	details, err := h.service.ContainerDetails(call.Context(), call.Caller, statuses)
	if err != nil {
		return nil, err
	}
	for i := range details {
		tasks = append(tasks, showTask(&details[i], view, call.UserAgent()))
	}
	return tasks, nil
}
