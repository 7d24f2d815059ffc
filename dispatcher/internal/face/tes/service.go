package tes

import (
	"strings"

	"github.com/berth-dispatch/berth/config"
)

const home = "https://github.com/berth-dispatch/berth"

// A Service is a tesServiceInfo.
type Service struct {
	ID           string            `json:"id"`
	Name         string            `json:"name"`
	Type         map[string]string `json:"type"`
	Description  string            `json:"description"`
	Organization map[string]string `json:"organization"`
	Version      string            `json:"version"`
	Storage      []string          `json:"storage"`
	Parameters   []string          `json:"tesResources_backend_parameters"`
}

// NewService describes a dispatcher to one owner.
func NewService(c *config.Config, owner, version string) Service {
	s := Service{ID: "berth." + c.Cluster, Name: "berth", Description: "A cloud autoscaling container dispatcher", Version: version,
		Type:         map[string]string{"group": "org.ga4gh", "artifact": "tes", "version": "1.1.0"},
		Organization: map[string]string{"name": c.Cluster, "url": home}, Storage: []string{}, Parameters: parameterNames()}
	for _, entry := range c.Storage.Allow {
		if strings.HasPrefix(entry, "/") {
			entry = "file://" + entry
		}
		s.Storage = append(s.Storage, strings.ReplaceAll(entry, "{owner}", owner))
	}
	return s
}

// An OldService is the service-info of TES before 1.0, which py-tes asks for.
type OldService struct {
	Name    string   `json:"name"`
	Doc     string   `json:"doc"`
	Storage []string `json:"storage"`
}

// Old returns the service in its old form.
func (s Service) Old() OldService { return OldService{s.Name, s.Description, s.Storage} }
