package main

import (
	"fmt"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// minSecondsForAverage is how long an attempt must run for its average CPU use to mean something.
// Its start is noted a moment after its process began, so a shorter one can seem to have used many CPUs.
const minSecondsForAverage = 1

// formatPeakMemory returns "" for a container that has not been measured.
func formatPeakMemory(measured *container.Measured) string {
	if measured == nil {
		return ""
	}
	return measured.PeakMemory().Rounded()
}

// printMeasuredAttempts prints what each attempt used, beside what it asked for.
func printMeasuredAttempts(out *output, attempts []api.MeasuredAttempt) {
	for _, attempt := range attempts {
		subject := "It"
		if len(attempts) > 1 || attempt.Attempt > 1 {
			subject = fmt.Sprintf("Attempt %d", attempt.Attempt)
		}
		used := attempt.Measured
		out.printf("%s used a peak memory of %s (%s requested), and %.2f CPU seconds in %s",
			subject, used.PeakMemory().Rounded(), attempt.Requested.Memory.Rounded(),
			used.CPUSeconds, formatSeconds(attempt.Seconds))
		if attempt.Seconds >= minSecondsForAverage {
			out.printf(": %.2f CPUs on average", used.CPUSeconds/attempt.Seconds)
		}
		out.printf(" (%s requested).\n", attempt.Requested.CPUs)
	}
}
