package explain

import "time"

// WithNextTry adds the end of a backoff to the message of the failure that
// caused it. It returns the message unchanged if the time is zero.
func WithNextTry(message string, nextTry time.Time) string {
	if nextTry.IsZero() {
		return message
	}
	return message + "; next try at " + nextTry.UTC().Format(time.RFC3339)
}
