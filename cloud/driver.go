package cloud

import "context"

// A Driver launches, lists and terminates instances in one cloud.
//
// Each method sends one request and never retries, because the caller has taken
// a rate-limit token for exactly one. Methods respect the deadline of their
// context and are safe for concurrent use.
//
// A method returns an [*Error] when the cloud refuses the request. Any other
// error means that the request may or may not have taken effect.
type Driver interface {
	// Launch asks for up to req.Count instances and returns those that it got.
	// Getting fewer than requested is not an error.
	//
	// Launch is idempotent: repeating req unchanged launches nothing more. The
	// dispatcher relies on this after a lost reply or a restart.
	Launch(ctx context.Context, req LaunchRequest) ([]Instance, error)

	// Terminate starts to terminate the instances. It is safe to repeat. Success
	// does not mean that the instances are gone; only List can show that.
	Terminate(ctx context.Context, ids []string) error

	// List returns one page of a cluster's instances, whatever their
	// [Tags.Identity]. Listings may be eventually consistent: a new instance may
	// be missing for a while. A terminated instance stays listed for a while.
	List(ctx context.Context, req ListRequest) (Page, error)
}

// Tags record which launch created an instance. A driver must attach them in the
// launch request itself. If it tagged instances afterwards, a crash in between
// would leak instances that berth could not recognise as its own.
type Tags struct {
	// Cluster is the value of the "cluster" setting.
	Cluster string `json:"cluster"`
	// Identity identifies the database that recorded the launch. It tells apart
	// two installations that happen to use the same cluster name.
	Identity string `json:"identity"`
	// Launch is the ID of the launch in that database.
	Launch int64 `json:"launch"`
}

// A LaunchRequest asks for identical instances, each of which starts an agent.
type LaunchRequest struct {
	// Token is the idempotency token. A repeated request has the same one.
	Token    string   `json:"token"`
	Offering Offering `json:"offering"`
	// Count is the maximum number of instances to launch.
	Count int  `json:"count"`
	Tags  Tags `json:"tags"`
	// Join is the value of BERTH_JOIN for the agents. It holds the dispatcher's
	// address and a secret, so it must not be logged.
	Join string `json:"join"`
	// Program, if set, is the SHA-256 of the program that the instances download from any of
	// the dispatchers in Join. It is part of the request so that a repeat is the same
	// after an upgrade or a failover.
	Program string `json:"program,omitzero"`
}

// A ListRequest asks for one page of a cluster's instances.
type ListRequest struct {
	// Cluster selects the instances that have this [Tags.Cluster].
	Cluster string
	// Page is the [Page.Next] of the previous page, or empty for the first page.
	Page string
	// Only, if set, holds the IDs of the instances that the caller needs, at most
	// 150. The driver may leave out all others. An unknown ID is not an error.
	Only []string
}

// A Page is one part of a listing. A page may be empty without being the last.
type Page struct {
	Instances []Instance
	// Next is the token for the next page. It is empty on the last page.
	Next string
}

// An Instance is a machine as its cloud reports it.
type Instance struct {
	ID    string
	Type  string
	State InstanceState
	Tags  Tags
	// Note explains, in the cloud's words, why the instance is not alive.
	Note string
	// Refusal is set if the cloud accepted the launch and then terminated the
	// instance for lack of quota or capacity. The dispatcher backs off as if the
	// launch itself had been refused.
	Refusal *Error
}

// An InstanceState is the stage that an instance has reached in its life cycle.
type InstanceState string

const (
	// Alive means that the instance is booting or running.
	Alive InstanceState = "alive"
	// Defunct means that the instance cannot be used but will exist until it is
	// terminated. A stopped instance is an example.
	Defunct InstanceState = "defunct"
	// Ending means that the instance is shutting down. Its containers may still be running.
	Ending InstanceState = "ending"
	// Terminated means that nothing runs on the instance any more, so its
	// containers can safely be started elsewhere.
	Terminated InstanceState = "terminated"
)
