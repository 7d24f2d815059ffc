package api

import (
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// A SummaryFilter selects the containers that match all of the fields that are set. The
// zero value selects every container that the caller may see.
type SummaryFilter struct {
	// Owner matches one owner's containers. A token with the role [User] may name only its own.
	Owner string

	// Group matches the containers that one request made.
	Group container.GroupID

	// Labels matches a container that has all of these labels, with these values.
	Labels map[string]string
}

// A Summary says how far some containers have come, such as those of one run of a workflow.
// It is the response to GET /api/v1/summary. It leaves out containers that have been purged.
type Summary struct {
	// Containers is the number of containers in each state. It leaves out states that have none.
	Containers map[container.State]int `json:"containers"`

	// Retried is the number of containers that a [Retry] has replaced. Their cost counts,
	// but everything else is about their replacements, also in the summary of one group.
	Retried int `json:"retried,omitzero"`

	// Waiting groups the containers that wait by their reason, the most common first.
	Waiting []Waiting `json:"waiting"`

	// Failures groups the failed containers by cause, the most common first.
	Failures []Failure `json:"failures"`

	// Cancellations does the same for the cancelled containers. It tells those that someone
	// cancelled from those whose dependency failed.
	Cancellations []Failure `json:"cancellations"`

	// Cost is the sum of [Container.Cost], so it includes what running containers have cost so far.
	Cost float64 `json:"cost"`

	// CostPerHour is the rate at which Cost grows.
	CostPerHour float64 `json:"cost_per_hour,omitzero"`

	// ETA is a rough estimate of when the last container will end. It is zero if all have
	// ended, or if there is no basis for an estimate. NoETA then says what is missing.
	ETA time.Time `json:"eta,omitzero"`

	// ETANote says, for a person, what was guessed to arrive at the ETA. It is empty if nothing was.
	ETANote string `json:"eta_note,omitzero"`

	// NoETA says, for a person, why containers that have not all ended have no ETA.
	NoETA string `json:"no_eta,omitzero"`

	// EndedAt is when the last container ended. It is zero until all have.
	EndedAt time.Time `json:"ended_at,omitzero"`
}

// Waiting counts the containers that wait for one reason.
type Waiting struct {
	Reason container.ReasonCode `json:"reason"`
	Count  int                  `json:"count"`

	// Example is the first of the containers, and Message is the message of its reason.
	Example container.ID `json:"example"`
	Message string       `json:"message"`
}

// A Failure counts the containers that ended without success, with one outcome and exit code.
type Failure struct {
	Outcome container.OutcomeCode `json:"outcome"`

	// ExitCode is nil if the containers' processes did not exit, or never started.
	ExitCode *int `json:"exit_code,omitzero"`

	Count int `json:"count"`

	// Example is the first of the containers, and Message is the message of its outcome.
	Example container.ID `json:"example"`
	Message string       `json:"message"`
}
