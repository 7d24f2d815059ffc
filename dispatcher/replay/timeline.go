package replay

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// samples is how many a timeline has: with its labels, one line of a terminal.
const samples = 64

// A Sample is the most that there were of each in one stretch of a run.
type Sample struct {
	From    float64 `json:"from_seconds"`
	Waiting int     `json:"waiting"`
	Running int     `json:"running"`
	Nodes   int     `json:"nodes"`
}

// A point is queue against nodes from a moment until the next point.
type point struct {
	at                      time.Duration
	waiting, running, nodes int
}

func (r *run) plot(now time.Duration, s *model.Summary) {
	in := s.Containers
	p := point{at: now, waiting: in[container.Pending] + in[container.Queued] + in[container.Locked], running: in[container.Running]}
	for _, n := range s.Nodes {
		p.nodes += n
	}
	p.nodes -= s.Nodes[worker.Launching] // the cloud may never give those
	r.points = append(r.points, p)
}

func timeline(points []point, length time.Duration) []Sample {
	all := make([]Sample, samples)
	width := length/samples + 1
	for i := range all {
		from, s := time.Duration(i)*width, &all[i]
		for len(points) > 1 && points[1].at <= from {
			points = points[1:]
		}
		s.From = rounded(from.Seconds())
		for _, p := range points {
			if p.at >= from+width {
				break
			}
			s.Waiting, s.Running, s.Nodes = max(s.Waiting, p.waiting), max(s.Running, p.running), max(s.Nodes, p.nodes)
		}
	}
	return all
}
