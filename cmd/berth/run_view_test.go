package main

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestALabelledLineEndsWithItsAttempt(t *testing.T) {
	t.Parallel()
	var printed strings.Builder
	printer := &labelledPrinter{out: &output{stdout: &printed, stderr: &printed}}
	labelled := printer.take(7)

	must(t, labelled.Write(api.Output{Attempt: 1, Data: []byte("50%")}))
	must(t, labelled.Write(api.Output{Attempt: 2, Data: []byte("starting")}))
	must(t, labelled.finish())
	assertEqual(t, printed.String(), `c-7 | 50%
c-7 | [berth: attempt 1 did not complete; this is attempt 2]
c-7 | starting
`)
}

func TestFailuresAreCountedBeforeCancellations(t *testing.T) {
	t.Parallel()
	var causes failureCauses
	dependencyFailed := container.Outcome{Code: container.OutcomeDependencyFailed}
	causes.add(api.Container{ID: 2, State: container.Cancelled, Outcome: dependencyFailed})
	causes.add(api.Container{ID: 3, State: container.Cancelled, Outcome: dependencyFailed})
	causes.add(api.Container{ID: 1, State: container.Failed, Outcome: container.Outcome{Code: container.OutcomeTimeout}})
	assertEqual(t, causes.lines(), []string{"1 failed (timeout): c-1", "2 cancelled (dependency_failed): c-2, c-3"})
}

func TestAVeryShortAttemptHasNoAverageOfCPUs(t *testing.T) {
	t.Parallel()
	var printed strings.Builder
	used := container.Measured{CPUSeconds: 0.5}
	printMeasuredAttempts(&output{stdout: &printed}, []api.MeasuredAttempt{
		{Attempt: 1, Seconds: 0.001, Measured: used},
		{Attempt: 2, Seconds: 2, Measured: used},
	})
	assertContains(t, printed.String(), "0.50 CPU seconds in 1ms (", "in 2s: 0.25 CPUs on average (")
}

func TestTheSummarySuggestsMoreMemoryForThoseThatRanOut(t *testing.T) {
	t.Parallel()
	var printed strings.Builder
	summary := api.Summary{Failures: []api.Failure{{Outcome: container.OutcomeOutOfMemory, Count: 1}}}
	printRetryHint(&output{stdout: &printed}, summary, api.Filter{Group: 3})
	assertContains(t, printed.String(), "berth retry g-3 --state failed --outcome out_of_memory --memory SIZE\n")
}
