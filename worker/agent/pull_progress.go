package agent

import (
	"fmt"
	"time"

	"github.com/moby/moby/api/types/jsonstream"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// layerDownloading is the status that engines give a layer while they download it.
// It affects only the number of bytes that users are shown.
const layerDownloading = "Downloading"

// A pullProgress adds up the engine's messages about each layer of an image, and
// reports the total as a phase. It belongs to the pull's goroutine.
type pullProgress struct {
	image    string
	setPhase func(phase)

	// bytesByStep holds the latest count that the engine gave for each step.
	bytesByStep map[layerStep]int64

	// downloadedBytes is the number that users see.
	downloadedBytes int64

	// movedBytes also counts extraction, and never decreases. The dispatcher takes
	// any change in it as a sign that the pull is not stuck.
	movedBytes int64

	lastReported time.Time
}

// A layerStep is one stage in pulling one layer, such as downloading or extracting it.
type layerStep struct {
	layerID string
	status  string
}

func newPullProgress(image string, setPhase func(phase)) *pullProgress {
	return &pullProgress{image: image, setPhase: setPhase, bytesByStep: map[layerStep]int64{}}
}

// add counts one message from the engine. It reports a new phase only if the message
// shows progress, and at most once in each progressInterval.
func (p *pullProgress) add(now time.Time, message jsonstream.Message) {
	if message.Progress == nil {
		return
	}

	// The change is negative if the engine has started the layer again.
	step := layerStep{layerID: message.ID, status: message.Status}
	change := message.Progress.Current - p.bytesByStep[step]
	if change == 0 {
		return
	}

	p.bytesByStep[step] = message.Progress.Current
	p.movedBytes += max(change, 1)
	if step.status == layerDownloading {
		p.downloadedBytes += change
	}

	if now.Sub(p.lastReported) < progressInterval {
		return
	}
	p.lastReported = now
	p.setPhase(phase{
		message:    fmt.Sprintf("pulling %s: %s downloaded", p.image, container.Bytes(p.downloadedBytes).Rounded()),
		movedBytes: p.movedBytes,
		activity:   wire.PullingImage,
		pull:       wire.Pull{Image: p.image, State: wire.PullDownloading},
	})
}
