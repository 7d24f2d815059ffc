package explain

import (
	"fmt"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// WithMemoryOfKind adds to the message of an attempt that ran out of memory what its kind has needed
// before. peaks are those of the latest containers of that kind that completed.
func WithMemoryOfKind(message string, peaks []container.Bytes) string {
	switch len(peaks) {
	case 0:
		return message
	case 1:
		return fmt.Sprintf("%s; the last container of its kind that completed needed %s", message, peaks[0].Rounded())
	default:
		return fmt.Sprintf("%s; the last %d containers of its kind that completed needed up to %s",
			message, len(peaks), slices.Max(peaks).Rounded())
	}
}
