// Package tes translates between GA4GH TES 1.1 and berth's own model: a task is
// a request for one container, and has that container's id.
//
// Clients are stricter than the specification. Some fail on any field that they
// do not know, so a task is shown with no field that was not submitted or is not
// required, and what berth adds goes in metadata and system_logs.
package tes

import "time"

// A Task is a tesTask.
type Task struct {
	ID           string            `json:"id,omitzero"`
	State        State             `json:"state,omitzero"`
	Name         string            `json:"name,omitzero"`
	Description  string            `json:"description,omitzero"`
	Inputs       []input           `json:"inputs,omitzero"`
	Outputs      []output          `json:"outputs,omitzero"`
	Resources    *resources        `json:"resources,omitzero"`
	Executors    []executor        `json:"executors,omitzero"`
	Volumes      []string          `json:"volumes,omitzero"`
	Tags         map[string]string `json:"tags,omitzero"`
	Logs         []taskLog         `json:"logs,omitzero"`
	CreationTime string            `json:"creation_time,omitzero"`
}

// A Page is a tesListTasksResponse.
type Page struct {
	Tasks         []Task `json:"tasks"`
	NextPageToken string `json:"next_page_token,omitzero"`
}

// The values of a tesFileType.
const (
	file      = "FILE"
	directory = "DIRECTORY"
)

type input struct {
	Name        string  `json:"name,omitzero"`
	Description string  `json:"description,omitzero"`
	URL         string  `json:"url,omitzero"`
	Path        string  `json:"path"`
	Type        string  `json:"type,omitzero"`
	Content     *string `json:"content,omitzero"`
	Streamable  bool    `json:"streamable,omitzero"`
}

type output struct {
	Name        string `json:"name,omitzero"`
	Description string `json:"description,omitzero"`
	URL         string `json:"url"`
	Path        string `json:"path"`
	PathPrefix  string `json:"path_prefix,omitzero"`
	Type        string `json:"type,omitzero"`
}

type resources struct {
	CPUCores    float64           `json:"cpu_cores,omitzero"`
	Preemptible *bool             `json:"preemptible,omitzero"`
	RAMGB       float64           `json:"ram_gb,omitzero"`
	DiskGB      float64           `json:"disk_gb,omitzero"`
	Zones       []string          `json:"zones,omitzero"`
	Parameters  map[string]scalar `json:"backend_parameters,omitempty"`
	Strict      bool              `json:"backend_parameters_strict,omitzero"`
}

type executor struct {
	Image       string            `json:"image"`
	Command     []string          `json:"command"`
	Env         map[string]string `json:"env,omitzero"`
	Workdir     string            `json:"workdir,omitzero"`
	Stdin       string            `json:"stdin,omitzero"`
	Stdout      string            `json:"stdout,omitzero"`
	Stderr      string            `json:"stderr,omitzero"`
	IgnoreError bool              `json:"ignore_error,omitzero"`
}

type taskLog struct {
	Logs       []executorLog     `json:"logs"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	StartTime  time.Time         `json:"start_time,omitzero"`
	EndTime    time.Time         `json:"end_time,omitzero"`
	Outputs    []fileLog         `json:"outputs"`
	SystemLogs []string          `json:"system_logs,omitempty"`
}

type executorLog struct {
	StartTime time.Time `json:"start_time,omitzero"`
	EndTime   time.Time `json:"end_time,omitzero"`
	Stdout    string    `json:"stdout,omitzero"`
	Stderr    string    `json:"stderr,omitzero"`
	ExitCode  int       `json:"exit_code"`
}

type fileLog struct {
	URL       string `json:"url"`
	Path      string `json:"path"`
	SizeBytes string `json:"size_bytes,omitzero"`
}

// A submitted is a task as it is stored. The content of its inputs is in its request alone.
type submitted struct {
	Task
	Warnings []string `json:"warnings,omitempty"`
}
