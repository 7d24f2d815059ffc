// Package cloud is what berth needs of a cloud: a [Driver] that launches, lists
// and ends instances, errors classed by what to do next, and the [Limiter] that
// pays for each call.
package cloud

import "context"

// A Driver speaks to one cloud. Each call is one request on the wire: it keeps
// the deadline of its context, and never retries. Calls may be concurrent.
// An error that is not an [*Error] leaves the outcome unknown.
type Driver interface {
	// Launch asks for up to req.Count instances in one request. Fewer is a success.
	// Repeating req unchanged launches nothing more.
	Launch(ctx context.Context, req LaunchRequest) ([]Instance, error)

	// Terminate begins to end the instances, and may be repeated. Only List
	// tells when they are gone.
	Terminate(ctx context.Context, ids []string) error

	// List returns one page of the instances of a cluster, whatever their
	// identity. A new instance may be missing for a while, and an ended one is
	// listed for a while.
	List(ctx context.Context, req ListRequest) (Page, error)
}

// Tags mark an instance, from the moment that it exists, as made by one launch.
type Tags struct {
	Cluster  string `json:"cluster"`  // the name in the settings
	Identity string `json:"identity"` // of the database that launched it
	Launch   int64  `json:"launch"`
}

// A LaunchRequest asks for like instances, each of which starts an agent.
type LaunchRequest struct {
	Token    string   `json:"token"` // makes the request idempotent
	Offering Offering `json:"offering"`
	Count    int      `json:"count"`
	Tags     Tags     `json:"tags"`
	Join     string   `json:"join"` // the agents' BERTH_JOIN
}

// A ListRequest asks for one page of a listing.
type ListRequest struct {
	Cluster string
	Page    string // empty, or the Next of the page before
	// Only, if set, names the instances that are of interest, at most 150. The driver may leave out the others.
	Only []string
}

// A Page is a part of a listing. It may be empty and still have a Next.
type Page struct {
	Instances []Instance
	Next      string // empty on the last page
}

// An Instance is a machine as its cloud reports it.
type Instance struct {
	ID    string
	Type  string
	State InstanceState
	Tags  Tags
	Note  string // the cloud's words on why it is not alive
	// Refusal is set if those say that its launch failed after it had succeeded.
	Refusal *Error
}

// An InstanceState is how far an instance is from being gone.
type InstanceState string

// The states of an instance.
const (
	Alive      InstanceState = "alive"
	Defunct    InstanceState = "defunct" // it is of no use, and ends only if it is told to
	Ending     InstanceState = "ending"
	Terminated InstanceState = "terminated" // nothing of it runs any more
)
