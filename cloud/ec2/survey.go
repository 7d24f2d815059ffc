package ec2

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
)

// A survey is what AWS has said, and what is still to be asked in this round.
type survey struct {
	mu    sync.Mutex // held through a look-up
	round []*question
	ended bool // a round has

	sizes   map[string]config.InstanceType // by type
	prices  map[string]float64             // by type; 0 is known not to exist
	spot    map[string]map[string]float64  // by type, then zone
	images  map[string]types.Image
	subnets map[string]types.Subnet

	sizesFailed, pricesFailed error // the last time that they were asked for
}

func newSurvey() survey {
	return survey{sizes: map[string]config.InstanceType{}, prices: map[string]float64{}, spot: map[string]map[string]float64{},
		images: map[string]types.Image{}, subnets: map[string]types.Subnet{}}
}

const (
	aboutSpot = "spot prices"

	// Launches wait for the first round, so in that a request gets only this long.
	firstPatience = 5 * time.Second
	// vitalRetries is for the questions that a launch had better not go without.
	vitalRetries = 2
)

// A question takes one request or more.
type question struct {
	about string
	ask   asking
	page  string
	// retries is how often it is asked again within its round, after a fault that may pass.
	retries int
	failed  *error // if set, where its last error is kept
}

// LookUp implements [cloud.CatalogRefresher].
func (d *Driver) LookUp(ctx context.Context) (*cloud.Catalog, error) {
	s := &d.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.round) == 0 {
		if s.round = d.questions(); len(s.round) == 0 {
			return d.catalog(), nil
		}
	}
	if !s.ended {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, firstPatience)
		defer cancel()
	}
	q := s.round[0]
	next, err := q.ask(ctx, q.page)
	if q.failed != nil {
		*q.failed = err
	}
	if err == nil {
		q.page = next
	} else {
		err = fmt.Errorf("looking up %s: %w", q.about, err)
	}
	switch {
	case err == nil && next != "":
		return nil, nil
	case mayPass(err) && q.retries > 0:
		q.retries--
		return nil, err
	}
	if s.round = s.round[1:]; len(s.round) > 0 {
		return nil, err
	}
	s.ended = true
	return d.catalog(), err
}

func mayPass(err error) bool {
	return err != nil && slices.Contains([]cloud.Class{cloud.Throttled, cloud.OutcomeUnknown}, cloud.Classify(err).Class)
}

// questions returns what is unanswered, and the spot prices, which change.
func (d *Driver) questions() []*question {
	s := &d.survey
	var (
		round                           []*question
		unsized, unpriced, spot, images []string
	)
	for _, t := range d.config.InstanceTypes {
		if _, known := s.images[d.imageOf(t)]; !known && !slices.Contains(images, d.imageOf(t)) {
			images = append(images, d.imageOf(t))
		}
		if !sized(t) && s.sizes[t.Name].Name == "" {
			unsized = append(unsized, t.Name)
		}
		if cmp.Or(t.Price, s.prices[t.Name]) == 0 {
			unpriced = append(unpriced, t.Name)
		}
		if t.SpotPrice == 0 {
			spot = append(spot, t.Name)
		}
	}
	if len(unsized) > 0 {
		round = append(round, &question{about: "the sizes of the instance types", ask: d.askSizes(unsized), retries: vitalRetries, failed: &s.sizesFailed})
	}
	for _, id := range images {
		round = append(round, &question{about: "the image " + id, ask: d.askImage(id), retries: vitalRetries})
	}
	if len(s.subnets) < len(d.config.Cloud.EC2.Subnets) {
		round = append(round, &question{about: "the subnets", ask: d.askSubnets})
	}
	if len(spot) > 0 {
		round = append(round, &question{about: aboutSpot, ask: d.askSpotPrices(spot)})
	}
	if len(unpriced) > 0 {
		round = append(round, &question{about: "prices", ask: d.askPrices(unpriced), failed: &s.pricesFailed})
	}
	return round
}

// sized reports whether the settings give a type's size, which is then not looked up.
func sized(t config.InstanceType) bool { return t.CPUs > 0 && t.Memory > 0 }

func (d *Driver) imageOf(t config.InstanceType) string {
	return cmp.Or(t.ImageID, d.config.Cloud.EC2.ImageID)
}
