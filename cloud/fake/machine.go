package fake

import (
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// A Machine is the true state of an instance. A listing shows less of it, and may show it late.
type Machine struct {
	ID string
	// Request is the launch that created the machine.
	Request  cloud.LaunchRequest
	Launched time.Time
	// Ends is when the machine finishes terminating, which may be in the future.
	// It is zero until the machine is terminated or killed.
	Ends time.Time
	// Stopped is true if the machine was switched off by [Cloud.Stop].
	Stopped bool
	// Note is the reason that was given to [Cloud.Kill].
	Note string

	// number is the machine's position in the order of launch, from 1.
	number int
}

func (m *Machine) state(now time.Time) cloud.InstanceState {
	switch {
	case m.Ends.IsZero() && m.Stopped:
		return cloud.Defunct
	case m.Ends.IsZero():
		return cloud.Alive
	case now.Before(m.Ends):
		return cloud.Ending
	default:
		return cloud.Terminated
	}
}

// instance returns the machine as the cloud's API reports it.
func (m *Machine) instance(now time.Time) cloud.Instance {
	return cloud.Instance{
		ID:    m.ID,
		Type:  m.Request.Offering.Type,
		State: m.state(now),
		Tags:  m.Request.Tags,
		Note:  m.Note,
	}
}

func byLaunchOrder(a, b *Machine) int { return a.number - b.number }
