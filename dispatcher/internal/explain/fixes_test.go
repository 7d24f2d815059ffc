package explain_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestFixesGiveTheValuesOfSettings(t *testing.T) {
	c := config.DefaultEC2()
	c.AdvertiseURL = "https://ann:secret@10.0.0.5:9280"
	c.Cloud.RateLimits.Launch.Rate = 3
	c.Cloud.RateLimits.LaunchInstances.Rate = 8

	for want, code := range map[string]container.ReasonCode{
		"advertise_url (https://10.0.0.5:9280)":               container.BootFailing,
		"if you change advertise_url, restart the dispatcher": container.BootFailing,
		"launch.rate from 3 to 1.5":                           container.CloudThrottled,
		"launch_instances.rate from 8 to 4":                   container.CloudThrottled,
	} {
		if fix := explain.FixWithSettings(code, &c); !strings.Contains(fix, want) {
			t.Errorf("got %q, want it to contain %q", fix, want)
		}
	}
}

func TestAnExpensiveFallbackDoesNotGuessHowNodesFailed(t *testing.T) {
	fallback := model.Fallback{Avoided: container.Reason{Code: container.BootFailing}}
	const want = "run `berth why` with the ID of the failed node to see what happened to it, and correct that; " +
		"to bound the cost meanwhile, set pool.max_cost_per_hour"
	if fix := explain.ExpensiveFallback(&fallback).Fix; fix != want {
		t.Errorf("got %q, want %q", fix, want)
	}
}

func TestEvidenceNamesItsNodeOnlyIfTheMessageNamesAnother(t *testing.T) {
	c := config.DefaultEC2()
	for evidence, want := range map[string]string{
		"n-1 (i-1): its console says: no": "its console says: no",
		"n-2 (i-2): its console says: no": "n-2 (i-2): its console says: no",
	} {
		fault := model.Fault{Stage: model.BootStage, Node: 1, Instance: "i-1", Evidence: evidence}
		facts := model.StallFacts{Diagnosis: &model.Diagnosis{Fault: fault}}
		if got := explain.QueueStall(&facts, &c, nil).Private; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
