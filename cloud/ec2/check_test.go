package ec2_test

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/fake"
)

func TestCheckReportsEachFailedLookupOnce(t *testing.T) {
	tests := []struct {
		name, action, code string
		want               string
	}{
		{
			name:   "a lookup that is retried is reported only after its last try",
			action: "DescribeImages",
			code:   "RequestLimitExceeded",
			want:   "failed look-up",
		},
		{
			name:   "missing spot prices are only a warning",
			action: "DescribeSpotPriceHistory",
			code:   "UnauthorizedOperation",
			want:   "warning spot",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			server := startFakeEC2(t, fake.Options{})
			refuseAction(server, test.action, test.code)
			noRateLimit := func(_ cloud.Op, call func(context.Context) error) error { return call(t.Context()) }

			findings, _ := newDriver(t, oneTypeSettings, nil).Check(noRateLimit)
			var problems []string
			for _, finding := range findings {
				if finding.Verdict != cloud.Passed {
					problems = append(problems, string(finding.Verdict)+" "+finding.Subject)
				}
			}
			if diff := cmp.Diff([]string{test.want}, problems); diff != "" {
				t.Error(diff)
			}
		})
	}
}
