package replay

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/worker"
)

// timelineSamples is the length of a timeline. With its labels, a chart of this many columns fits a terminal.
const timelineSamples = 64

// A Sample describes one interval of a run. Each count is the highest that it
// was in the interval, so that a short burst still shows.
type Sample struct {
	From    float64 `json:"from_seconds"`
	Waiting int     `json:"waiting"`
	Running int     `json:"running"`
	Nodes   int     `json:"nodes"`
}

// A point holds the counts after one step. They stay the same until the next point.
type point struct {
	at      time.Duration
	waiting int
	running int
	nodes   int
}

func newPoint(now time.Duration, s *model.Summary) point {
	p := point{
		at:      now,
		waiting: s.Containers[container.Pending] + s.Containers[container.Queued] + s.Containers[container.Locked],
		running: s.Containers[container.Running],
	}
	for state, count := range s.Nodes {
		// A launching node is only a request, which the cloud may refuse.
		if state != worker.Launching {
			p.nodes += count
		}
	}
	return p
}

// timeline divides a run of the given length into equal intervals, and returns a sample for each.
func timeline(points []point, length time.Duration) []Sample {
	// The extra nanosecond makes the last interval include the very end.
	width := length/timelineSamples + 1

	samples := make([]Sample, timelineSamples)
	for i := range samples {
		from := time.Duration(i) * width

		// Keep the last point from before the interval, because it holds when the interval begins.
		for len(points) > 1 && points[1].at <= from {
			points = points[1:]
		}

		s := &samples[i]
		s.From = rounded(from.Seconds())
		for _, p := range points {
			if p.at >= from+width {
				break
			}
			s.Waiting = max(s.Waiting, p.waiting)
			s.Running = max(s.Running, p.running)
			s.Nodes = max(s.Nodes, p.nodes)
		}
	}
	return samples
}
