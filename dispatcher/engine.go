package dispatcher

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
)

// This file asks about the container engine on the dispatcher's own machine, which
// is the one that local nodes use.

const (
	engineTimeout = 5 * time.Second
	// enginePingCacheTime saves each of many submissions from having to ping the engine.
	enginePingCacheTime = 5 * time.Second
)

// limitToEngine reduces a size to what the container engine has. That is less than
// the machine has if the engine runs in a virtual machine, as it does on macOS.
// If there is no engine, the size is unchanged.
func limitToEngine(ctx context.Context, size container.Resources) container.Resources {
	engine, err := host.Engine()
	if err != nil {
		return size
	}
	defer engine.Close()
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()

	reply, err := engine.Info(ctx, client.InfoOptions{})
	if err != nil || reply.Info.NCPU <= 0 || reply.Info.MemTotal <= 0 {
		return size
	}
	size.CPUs = min(size.CPUs, container.CPUs(reply.Info.NCPU)*container.CPU)
	size.Memory = min(size.Memory, container.Bytes(reply.Info.MemTotal))
	return size
}

// An engineCheck tells whether the container engine is running. It caches only a
// success, so an engine that has just been started is noticed at once.
type engineCheck struct {
	lastSuccess atomic.Pointer[time.Time]
}

func (e *engineCheck) run(ctx context.Context) error {
	if last := e.lastSuccess.Load(); last != nil && time.Since(*last) < enginePingCacheTime {
		return nil
	}
	engine, err := host.Engine()
	if err != nil {
		return err
	}
	defer engine.Close()
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()

	if _, err := engine.Ping(ctx, client.PingOptions{}); err != nil {
		return err
	}
	e.lastSuccess.Store(new(time.Now()))
	return nil
}
