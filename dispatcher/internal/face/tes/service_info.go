package tes

import (
	"net/http"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/httpapi"
)

const projectURL = "https://github.com/berth-dispatch/berth"

// A serviceInfo is a tesServiceInfo.
type serviceInfo struct {
	ID           string            `json:"id"`
	Name         string            `json:"name"`
	Type         map[string]string `json:"type"`
	Description  string            `json:"description"`
	Organization map[string]string `json:"organization"`
	Version      string            `json:"version"`
	Storage      []string          `json:"storage"`
	Parameters   []string          `json:"tesResources_backend_parameters"`
}

// A legacyServiceInfo is the service-info of TES before version 1.0, which py-tes still asks for.
type legacyServiceInfo struct {
	Name    string   `json:"name"`
	Doc     string   `json:"doc"`
	Storage []string `json:"storage"`
}

func (h *handlers) getServiceInfo(call httpapi.Call) error {
	info, err := h.describeService(call)
	if err != nil {
		return err
	}
	return httpapi.Reply(call, http.StatusOK, info)
}

func (h *handlers) getLegacyServiceInfo(call httpapi.Call) error {
	info, err := h.describeService(call)
	if err != nil {
		return err
	}
	legacy := legacyServiceInfo{Name: info.Name, Doc: info.Description, Storage: info.Storage}
	return httpapi.Reply(call, http.StatusOK, legacy)
}

func (h *handlers) describeService(call httpapi.Call) (serviceInfo, error) {
	identity, err := h.service.WhoAmI(call.Caller)
	if err != nil {
		return serviceInfo{}, err
	}
	allowed, err := h.service.AllowedStorage(call.Caller)
	if err != nil {
		return serviceInfo{}, err
	}

	// TES lists storage as URLs, and the settings may have plain paths.
	storageURLs := []string{}
	for _, entry := range allowed {
		if strings.HasPrefix(entry, "/") {
			entry = "file://" + entry
		}
		storageURLs = append(storageURLs, entry)
	}

	return serviceInfo{
		ID:           "berth." + identity.Cluster,
		Name:         "berth",
		Type:         map[string]string{"group": "org.ga4gh", "artifact": "tes", "version": "1.1.0"},
		Description:  "A cloud autoscaling container dispatcher",
		Organization: map[string]string{"name": identity.Cluster, "url": projectURL},
		Version:      identity.Version,
		Storage:      storageURLs,
		Parameters:   backendParameterNames(),
	}, nil
}
