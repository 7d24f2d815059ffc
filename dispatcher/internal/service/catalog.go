package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// Catalog returns what can be launched, and what real nodes have shown about
// their sizes and speed. Only the leader knows the offerings.
func (s *Service) Catalog(ctx context.Context, caller Caller) (api.Catalog, error) {
	if err := caller.Authorize(ReadCluster); err != nil {
		return api.Catalog{}, err
	}
	inspection, err := s.inspect(ctx)
	if err != nil {
		return api.Catalog{}, AsError(err)
	}
	measured, err := s.parts.Store.NodeMeasurements(ctx)
	if err != nil {
		return api.Catalog{}, AsError(err)
	}

	sizes := map[string]model.ReportedSize{}
	for _, size := range measured.Sizes {
		sizes[size.Type] = size
	}
	catalog := api.Catalog{
		Offerings:       make([]api.Offering, len(inspection.Offerings)),
		BootSeconds:     medianSeconds(measured.BootTimes),
		ShutdownSeconds: medianSeconds(measured.ShutdownTimes),
	}
	for i, offering := range inspection.Offerings {
		catalog.Offerings[i] = describeOffering(offering, sizes[offering.Type])
	}
	return catalog, nil
}

func describeOffering(o cloud.Offering, reported model.ReportedSize) api.Offering {
	described := api.Offering{
		Type:           o.Type,
		Arch:           o.Arch,
		Spot:           o.Spot,
		Zone:           o.Zone,
		Subnet:         o.Subnet,
		Family:         o.Family,
		Size:           o.Size,
		Price:          o.Price - o.Volume.Price,
		Volume:         o.Volume.Size,
		VolumePrice:    o.Volume.Price,
		VolumeGiBPrice: o.Volume.GiBPrice,
	}
	if reported.AppliesTo(o) {
		described.ReportedSize = reported.Real
	}
	return described
}

func medianSeconds(samples []time.Duration) float64 {
	if len(samples) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(samples))[len(samples)/2].Seconds()
}

// Timings returns the lifetimes of the nodes that were not gone by since, which is an
// hour ago by default. It also says when the containers from first to last were put
// on nodes. If last is zero, it covers no containers.
func (s *Service) Timings(
	ctx context.Context, caller Caller, since time.Time, first, last container.ID,
) (api.Timings, error) {
	if err := caller.Authorize(ReadCluster); err != nil {
		return api.Timings{}, err
	}
	now := time.Now().UTC()
	timings, err := s.parts.Store.Timings(ctx, cmp.Or(since, now.Add(-defaultHistoryRange)), first, last)
	if err != nil {
		return api.Timings{}, AsError(err)
	}
	timings.At = now
	return timings, nil
}
