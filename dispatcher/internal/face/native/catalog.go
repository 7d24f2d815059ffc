package native

import (
	"net/http"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
)

func (h *handlers) catalog(call httpapi.Call) error {
	catalog, err := h.service.Catalog(call.Context(), call.Caller)
	if err != nil {
		return err
	}
	return httpapi.Reply(call, http.StatusOK, catalog)
}

func (h *handlers) timings(call httpapi.Call) error {
	since := sinceParam.Read(call.Query)
	first := firstParam.Read(call.Query)
	last := lastParam.Read(call.Query)
	if err := call.Query.Err(); err != nil {
		return err
	}

	timings, err := h.service.Timings(call.Context(), call.Caller, since, first, last)
	if err != nil {
		return err
	}
	return httpapi.Reply(call, http.StatusOK, timings)
}
