package native

import (
	"errors"
	"net/http"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

func (s *server) status(c call) error {
	var summary *model.Summary
	var warners []leader.Warner
	if term := s.Seat.Term(); term != nil {
		summary, warners = term.Loop.Summary(), term.Warners
	} else if stored, err := s.Store.Summary(c.Context()); err != nil {
		return err
	} else if summary = &stored; stored.Reasons == nil { // the first leader has yet to take a step
		summary.Containers, summary.Reasons = map[container.State]int{}, map[container.ReasonCode]int{}
	}
	status := api.Status{Containers: summary.Containers, Reasons: summary.Reasons,
		Nodes: nodesOf(summary), Stalls: stallsOf(summary), CostPerHour: summary.CostPerHour, Leader: s.Seat.Leading()}
	status.Following = !status.Leader && s.Seat.Led()
	for _, warner := range warners {
		for _, warning := range warner.Warnings() {
			if c.caller.Role != api.User || warning.Owner == c.caller.Owner {
				status.Warnings = append(status.Warnings, warning)
			}
		}
	}
	return reply(c, http.StatusOK, status)
}

func nodesOf(s *model.Summary) map[string]int {
	nodes := map[string]int{}
	for state, n := range s.Nodes {
		nodes[string(state)] = n
	}
	return nodes
}

func stallsOf(s *model.Summary) []api.Stall {
	stalls := make([]api.Stall, len(s.Stalls))
	for i, stall := range s.Stalls {
		stalls[i] = api.Stall(stall)
	}
	return stalls
}

// settings gives those that scheduling depends on, which hold no secret. The rest have their defaults.
func (s *server) settings(c call) error {
	from, shown := s.Config, config.Default()
	shown.StallAfter, shown.FairShare, shown.Pool, shown.Cloud = from.StallAfter, from.FairShare, from.Pool, from.Cloud
	shown.InstanceTypes, shown.Defaults, shown.Owners = from.InstanceTypes, from.Defaults, from.Owners
	shown.Cloud.EC2.SetupScript, shown.Cloud.EC2.Agents = "", nil
	return reply(c, http.StatusOK, shown)
}

func (s *server) listNodes(c call) error {
	nodes, err := s.Store.Nodes(c.Context())
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, api.Nodes{Nodes: nodes})
}

func (s *server) commandNode(c call, verb model.NodeVerb) error {
	var id container.NodeID
	if err := id.UnmarshalText([]byte(c.PathValue("id"))); err != nil {
		return problem(http.StatusNotFound, "%v", err)
	}
	switch _, err := s.ask(c, model.NodeCommand{Node: id, Verb: verb, By: c.caller.Owner}); {
	case errors.Is(err, model.ErrNoSuchNode):
		return problem(http.StatusNotFound, "%s: %v", id, err)
	case errors.Is(err, model.ErrNodeState):
		return problem(http.StatusConflict, "%s: %v", id, err)
	case err != nil:
		return err
	}
	return reply(c, http.StatusOK, api.Changed{Count: 1})
}
