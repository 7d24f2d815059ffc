package agent

import (
	"fmt"
	"time"

	"github.com/moby/moby/api/types/jsonstream"

	"github.com/berth-dispatch/berth/lib/container"
)

// meterPause is the least time between two reports of one pull.
const meterPause = 500 * time.Millisecond

// A phase is what a start is waiting for.
type phase struct {
	words string
	moved int64 // bytes so far, if it moves any
}

// A meter adds up what an engine says of each layer of a pull.
type meter struct {
	image string
	tell  func(phase)

	reached           map[[2]string]int64 // by layer and activity
	downloaded, moved int64               // moved counts unpacking too
	told              time.Time
}

func (m *meter) read(now time.Time, message jsonstream.Message) {
	key := [2]string{message.ID, message.Status}
	if message.Progress == nil || message.Progress.Current == m.reached[key] {
		return
	}
	if m.reached == nil {
		m.reached = map[[2]string]int64{}
	}
	more := message.Progress.Current - m.reached[key] // less than 0 if the engine has begun the layer again
	m.reached[key], m.moved = message.Progress.Current, m.moved+max(more, 1)
	if message.Status == "Downloading" {
		m.downloaded += more
	}
	if now.Sub(m.told) >= meterPause {
		m.told = now
		m.tell(phase{fmt.Sprintf("pulling %s: %s downloaded", m.image, container.Bytes(m.downloaded).Rounded()), m.moved})
	}
}
