package dispatcher

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/cloud/local"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/drivers"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// catalogPatience is how long the start waits to hear whether the configured types exist.
const catalogPatience = 10 * time.Second

// A provider is a driver, with what else depends on which one it is.
type provider struct {
	driver      cloud.Driver
	surveyor    *firstRound // nil if the catalog is final
	catalog     cloud.Catalog
	programs    http.Handler
	checkEngine func(context.Context) error
	close       func()
}

func openProvider(ctx context.Context, c *config.Config, join wire.Join, options Options, otherNodes func() []string) (*provider, error) {
	if c.Cloud.Driver == config.DriverLocal {
		driver := local.New(nodeFolder(c), options.Executable, options.Log)
		driver.Others = otherNodes
		return &provider{driver: options.wrap(driver), catalog: cloud.Catalog{Offerings: cloud.Offerings(c.InstanceTypes)},
			checkEngine: new(engineCheck).run, close: driver.Close}, nil
	}
	served, err := openPrograms(c, options.Executable)
	if err != nil {
		return nil, err
	}
	sources := served.sources(c, join)
	driver, err := ec2.New(ctx, c, sources)
	if err != nil {
		served.close()
		return nil, err
	}
	return &provider{driver: options.wrap(driver), catalog: driver.Provisional(), programs: served, close: served.close,
		surveyor: &firstRound{Surveyor: driver, over: make(chan struct{}), sources: sources, log: options.Log}}, nil
}

// nodeFolder is empty for a driver whose nodes are elsewhere.
func nodeFolder(c *config.Config) string {
	if !drivers.Named(c.Cloud.Driver).SameMachine {
		return ""
	}
	return filepath.Join(c.StateDir, "nodes")
}

func (o Options) wrap(driver cloud.Driver) cloud.Driver {
	if o.WrapDriver == nil {
		return driver
	}
	return o.WrapDriver(driver)
}

// A firstRound is a surveyor that tells how its first round went.
type firstRound struct {
	cloud.Surveyor
	sources map[container.Arch]ec2.Program
	log     *slog.Logger

	once sync.Once
	over chan struct{} // closed at the first catalog, or the first call that got no answer
	gaps []cloud.Gap
}

func (f *firstRound) LookUp(ctx context.Context) (*cloud.Catalog, error) {
	catalog, err := f.Surveyor.LookUp(ctx)
	if catalog != nil || err != nil && cloud.Classify(err).Class == cloud.OutcomeUnknown {
		f.once.Do(func() {
			defer close(f.over)
			if catalog == nil {
				return
			}
			f.gaps = catalog.Gaps
			for _, arch := range archesOf(catalog.Offerings) {
				if _, served := f.sources[arch]; !served {
					f.log.Warn(noAgent(arch).Message, "fix", noAgent(arch).Fix)
				}
			}
		})
	}
	return catalog, err
}

// checkTypes fails if the cloud says, soon enough, that it does not know a
// configured type or its price. A cloud that cannot be asked is no reason not
// to start: waiting work shows its error, and the look-up is tried again.
func (p *provider) checkTypes(ctx context.Context) error {
	if len(p.catalog.Gaps) == 0 {
		return nil
	}
	var unknown []error
	select {
	case <-p.surveyor.over:
		for _, gap := range p.surveyor.gaps {
			if gap.Final {
				unknown = append(unknown, errors.New("instance_types: "+gap.Problem))
			}
		}
	case <-time.After(catalogPatience):
	case <-ctx.Done():
	}
	return errors.Join(unknown...)
}
