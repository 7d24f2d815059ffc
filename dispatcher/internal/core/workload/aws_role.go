package workload

import (
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

// withOwnersRole returns a class's key with the capability for an aws_role, if and only if its owner has one now.
// The role is a setting and no part of a request, so a reload changes it for work that already waits.
func (t *table) withOwnersRole(key model.ClassKey) model.ClassKey {
	key.Needs.Capabilities &^= container.CanServeAWSRole
	if t.Config.Owners[key.Owner].AWSRole != "" {
		key.Needs.Capabilities |= container.CanServeAWSRole
	}
	return key
}
