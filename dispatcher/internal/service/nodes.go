package service

import (
	"context"
	"errors"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// ListNodes returns the nodes that are not yet gone, in order of id.
func (s *Service) ListNodes(ctx context.Context, caller Caller) (api.Nodes, error) {
	if err := caller.Authorize(ReadCluster); err != nil {
		return api.Nodes{}, err
	}

	nodes, err := s.parts.Store.Nodes(ctx)
	if err != nil {
		return api.Nodes{}, AsError(err)
	}
	return api.Nodes{Nodes: nodes}, nil
}

// CommandNode holds, drains, resumes or terminates a node. The decision log records who asked.
func (s *Service) CommandNode(ctx context.Context, caller Caller, id container.NodeID, verb model.NodeVerb) error {
	if err := caller.Authorize(ManageNodes); err != nil {
		return err
	}

	_, err := s.commit(ctx, model.NodeCommand{Node: id, Verb: verb, By: caller.grant.Owner})
	switch {
	case errors.Is(err, model.ErrNoSuchNode):
		return errorf(NotFound, "%s: %v", id, err)
	case errors.Is(err, model.ErrNodeState):
		return errorf(Conflict, "%s: %v", id, err)
	case err != nil:
		return AsError(err)
	default:
		return nil
	}
}
