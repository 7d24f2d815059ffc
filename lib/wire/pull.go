package wire

import (
	"strings"

	"github.com/distribution/reference"
)

// An Activity classifies a [Report.Phase], whose text is only for people to read.
type Activity string

// The activities of an attempt that has not started.
const (
	AssumingRole     Activity = "assuming_role"
	FetchingInputs   Activity = "fetching_inputs"
	PullingImage     Activity = "pulling_image"
	WaitingForEngine Activity = "waiting_for_engine"
)

// A Pull says how the pull of an image is going.
type Pull struct {
	Image string    `json:"image"`
	State PullState `json:"state"`

	// Error is what the engine or the registry said when the last try failed.
	Error string `json:"error,omitzero"`
}

// A PullState is what the node has most recently seen of an image's registry.
type PullState string

// The states of a pull.
const (
	// PullWaiting means that the first try has brought neither data nor an error so far.
	PullWaiting PullState = "waiting"

	// PullDownloading means that data has arrived, and PullDone that all of it has.
	PullDownloading PullState = "downloading"
	PullDone        PullState = "done"

	// PullRateLimited means that the registry answers that it has had too many requests.
	PullRateLimited PullState = "rate_limited"

	// PullServerError means that the registry answers with an error of its own, or breaks off its answer.
	PullServerError PullState = "server_error"

	// PullUnreachable means that the node cannot look up the registry's name, or cannot connect to it.
	PullUnreachable PullState = "unreachable"

	// PullFailing means that the last try failed in some other way.
	PullFailing PullState = "failing"
)

// Registry returns the host that the image comes from, such as "docker.io", or "" if its name is invalid.
func (p Pull) Registry() string {
	name, err := reference.ParseNormalizedNamed(p.Image)
	if err != nil {
		return ""
	}
	return strings.ToLower(reference.Domain(name))
}
