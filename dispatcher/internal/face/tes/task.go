package tes

import (
	"encoding/json"
	"strings"
	"time"
)

// The types in this file are those of the TES specification. Each comment gives the name that it has there.

// A task is a tesTask. The tag tes:"output" marks the fields that only the server sets.
type task struct {
	ID           string            `json:"id,omitzero" tes:"output"`
	State        state             `json:"state,omitzero" tes:"output"`
	Name         string            `json:"name,omitzero"`
	Description  string            `json:"description,omitzero"`
	Inputs       []input           `json:"inputs,omitzero"`
	Outputs      []output          `json:"outputs,omitzero"`
	Resources    *resources        `json:"resources,omitzero"`
	Executors    []executor        `json:"executors,omitzero"`
	Volumes      []string          `json:"volumes,omitzero"`
	Tags         map[string]string `json:"tags,omitzero"`
	Logs         []taskLog         `json:"logs,omitzero" tes:"output"`
	CreationTime string            `json:"creation_time,omitzero" tes:"output"`
}

// A taskPage is a tesListTasksResponse.
type taskPage struct {
	Tasks         []task `json:"tasks"`
	NextPageToken string `json:"next_page_token,omitzero"`
}

// A fileKind is a tesFileType.
type fileKind string

const (
	fileType      fileKind = "FILE"
	directoryType fileKind = "DIRECTORY"
)

// UnmarshalJSON reads a name in either case, or its number in the protocol buffer.
// It keeps any other value as it is, for checkFileType to refuse.
func (k *fileKind) UnmarshalJSON(data []byte) error {
	var text lenientString
	if err := text.UnmarshalJSON(data); err != nil {
		return err
	}
	switch strings.ToUpper(withoutZeroFraction(string(text))) {
	case "FILE", "0":
		*k = fileType
	case "DIRECTORY", "1":
		*k = directoryType
	default:
		*k = fileKind(text)
	}
	return nil
}

// An input is a tesInput.
type input struct {
	Name        string   `json:"name,omitzero"`
	Description string   `json:"description,omitzero"`
	URL         string   `json:"url,omitzero"`
	Path        string   `json:"path"`
	Type        fileKind `json:"type,omitzero"`
	Content     *string  `json:"content,omitzero"`
	Streamable  bool     `json:"streamable,omitzero"`
}

// An output is a tesOutput.
type output struct {
	Name        string   `json:"name,omitzero"`
	Description string   `json:"description,omitzero"`
	URL         string   `json:"url"`
	Path        string   `json:"path"`
	PathPrefix  string   `json:"path_prefix,omitzero"`
	Type        fileKind `json:"type,omitzero"`
}

// resources is a tesResources.
type resources struct {
	CPUCores    float64                  `json:"cpu_cores,omitzero"`
	Preemptible *bool                    `json:"preemptible,omitzero"`
	RAMGB       float64                  `json:"ram_gb,omitzero"`
	DiskGB      float64                  `json:"disk_gb,omitzero"`
	Zones       []string                 `json:"zones,omitzero"`
	Parameters  map[string]lenientString `json:"backend_parameters,omitempty"`
	Strict      bool                     `json:"backend_parameters_strict,omitzero"`
}

// An executor is a tesExecutor. It has the same fields as a [container.Executor], so one converts to the other.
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

// A taskLog is a tesTaskLog.
type taskLog struct {
	Logs       []executorLog     `json:"logs"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	StartTime  time.Time         `json:"start_time,omitzero"`
	EndTime    time.Time         `json:"end_time,omitzero"`
	Outputs    []fileLog         `json:"outputs"`
	SystemLogs []string          `json:"system_logs,omitempty"`
}

// An executorLog is a tesExecutorLog.
type executorLog struct {
	StartTime time.Time `json:"start_time,omitzero"`
	EndTime   time.Time `json:"end_time,omitzero"`
	Stdout    string    `json:"stdout,omitzero"`
	Stderr    string    `json:"stderr,omitzero"`
	ExitCode  int       `json:"exit_code"`
}

// A fileLog is a tesOutputFileLog.
type fileLog struct {
	URL       string `json:"url"`
	Path      string `json:"path"`
	SizeBytes string `json:"size_bytes,omitzero"`
}

// A storedTask is a task in the form that is kept with its request, so that it
// can be shown as it was submitted. The content of its inputs is left out,
// because the request already holds it.
type storedTask struct {
	task

	// Warnings lists what was ignored in the task. It is shown in system_logs.
	Warnings []string `json:"warnings,omitempty"`
}

// A lenientString is a string that a client may have written as a number or a boolean.
type lenientString string

func (s *lenientString) UnmarshalJSON(data []byte) error {
	// Strings and null decode as usual, and objects and arrays fail as usual.
	// What is left is a number or a boolean, which is kept as it was written.
	switch data[0] {
	case '"', 'n', '{', '[':
		return json.Unmarshal(data, (*string)(s))
	default:
		*s = lenientString(data)
		return nil
	}
}
