package main

import (
	"net/url"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/lib/container"
)

func TestWorkWaitsForTheStockImageUntilSSMIsAllowed(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	r.Change(func(a *ec2face.Account) {
		a.Before = func(request url.Values) error {
			if request.Get("Action") == "GetParameters" {
				return ec2face.Refusal("AccessDeniedException", "no")
			}
			return nil
		}
	})
	s := r.startServer(strings.Replace(onEC2, "image_id: ami-x86, ", "", 1))
	s.submitShellWith(container.Request{}, "true")
	s.awaitReason(1, container.CloudError, "allow the dispatcher the IAM action ssm:GetParameters")
	assertEqual(t, len(r.Requests("RunInstances")), 0)

	r.Change(func(a *ec2face.Account) { a.Before = nil })
	s.await(1, container.Complete)
	assertEqual(t, r.Requests("RunInstances")[0].Get("ImageId"), "ami-x86")
}
