package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
	"github.com/berth-dispatch/berth/worker/agent/internal/folder"
)

// ErrOrphaned is the error that [Run] returns when nothing is running and no
// dispatcher has accepted the agent for [Options.OrphanTimeout].
var ErrOrphaned = errors.New("no dispatcher has accepted this agent for a long time, and nothing is running")

const (
	// finalReportTimeout is how long a stopping agent waits for the dispatcher to store its last results.
	finalReportTimeout      = time.Second
	finalReportPollInterval = 10 * time.Millisecond
)

// Options configures an agent. Its other settings come from the dispatcher, in a [wire.Welcome].
type Options struct {
	// InstanceID is the cloud's ID for this node.
	InstanceID string

	// StateDir is the folder for the agent's key and its attempts. Only one agent can use it at a time.
	StateDir string

	// Join says how to reach the dispatcher and register with it.
	Join wire.Join

	// PeersFile, if set, is the file that [wire.PeersFileVariable] names.
	PeersFile string

	// Size is the capacity that the agent reports to the dispatcher.
	Size container.Resources

	// OrphanTimeout is how long an idle agent waits for a dispatcher before [Run]
	// returns [ErrOrphaned]. An agent that holds results waits 48 times as long.
	OrphanTimeout time.Duration

	// Log receives the agent's own messages. It must not be nil.
	Log *slog.Logger

	// CountGPUs, if set, replaces Size.GPUs. It is called before each connection
	// until one is accepted, because GPU drivers can load after the agent has started.
	CountGPUs func(context.Context) int

	// MetadataURL, if set, is the address of EC2's instance metadata service. The
	// agent uses it to watch for a spot interruption notice and to log in to ECR.
	MetadataURL string

	// PruneImages removes unused images that this agent pulled, when the disk is
	// nearly full. Set it only if no other agent uses the same container engine.
	PruneImages bool
}

// An agent holds the state of one call to [Run].
type agent struct {
	options Options
	log     *slog.Logger
	logTail *logTail // the end of what log has written
	state   stateDir
	key     string
	docker  *dockerRuntime
	peers   *peers
	folders *folder.Checker
	cache   *cache.Cache
	disks   *diskWatcher

	// metadata is nil unless Options.MetadataURL is set.
	metadata *imds.Client

	// ctx is the parent of every attempt's context. Calling exit cancels it, which
	// stops the attempts and makes Run return the cause.
	ctx  context.Context
	exit context.CancelCauseFunc

	attemptGoroutines sync.WaitGroup

	// reportWakeup holds a signal whenever there may be something new to report.
	reportWakeup chan struct{}

	// lastAccepted is when the last accepted connection ended, or else when the
	// agent started. Only the connection loop uses it.
	lastAccepted time.Time

	// mu guards the fields below, and the fields of each attempt that say so.
	mu sync.Mutex

	// settings comes from the latest accepted connection.
	settings wire.Welcome

	attempts map[wire.Attempt]*attempt

	// recordedGrace is the longest grace period with which an attempt has been started.
	recordedGrace time.Duration

	// gpuInUse has an element for each GPU. It is nil until the first connection is accepted.
	gpuInUse []bool

	// reclaimAt is when the cloud will terminate this node. It is zero until a spot notice arrives.
	reclaimAt time.Time

	// reclaimReported is set once reclaimAt has been sent on the current connection.
	reclaimReported bool

	// missingFolders says what is wrong with each mount's folder that the node lacks, by path.
	// foldersChanged is set until a change to it has been sent.
	missingFolders map[string]string
	foldersChanged bool
}

// Run runs an agent until ctx is cancelled, then stops its containers and returns
// nil. It returns an error if the agent cannot start or has to exit by itself.
func Run(ctx context.Context, options Options) error {
	state, err := openStateDir(options.StateDir)
	if err != nil {
		return err
	}
	lock, err := host.LockDir(string(state))
	if err != nil {
		return err
	}
	defer lock.Close()

	if state.isShutDown() {
		return errors.New("this node has been shut down")
	}

	a, err := newAgent(ctx, options, state)
	if err != nil {
		return err
	}
	defer a.exit(nil)

	if err := a.recoverAttempts(ctx); err != nil {
		return err
	}
	a.serve()

	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(a.ctx)
}

func newAgent(ctx context.Context, options Options, state stateDir) (*agent, error) {
	key, err := state.loadOrCreateKey()
	if err != nil {
		return nil, err
	}

	tail := newLogTail()
	options.Log = slog.New(slog.NewMultiHandler(options.Log.Handler(), slog.NewTextHandler(tail, nil)))

	ctx, exit := context.WithCancelCause(ctx)
	metadata := newMetadataClient(options.MetadataURL)

	docker := newDockerRuntime(ctx)
	docker.log = options.Log
	docker.puller.logins.metadata = metadata
	if options.PruneImages {
		docker.puller.pruner = newPruner(options.Log)
	}

	inputs := cache.New(state.cacheDir(), int64(options.Size.Disk))
	return &agent{
		options:      options,
		log:          options.Log,
		logTail:      tail,
		state:        state,
		key:          key,
		docker:       docker,
		peers:        newPeers(options.Join, state.peersFile(), options.PeersFile),
		cache:        inputs,
		disks:        newDiskWatcher(options.Log, state, inputs, docker.puller.pruner),
		metadata:     metadata,
		ctx:          ctx,
		exit:         exit,
		reportWakeup: make(chan struct{}, 1),
		lastAccepted: time.Now(),
		attempts:     map[wire.Attempt]*attempt{},

		folders:        folder.NewChecker(),
		missingFolders: map[string]string{},
	}, nil
}

// recoverAttempts loads the attempts of an earlier agent, so that they can be reported.
//
// An attempt that is still running cannot be adopted: nothing has been reading its
// output or enforcing its timeout. It is killed, and reported as interrupted.
func (a *agent) recoverAttempts(ctx context.Context) error {
	dirs, err := a.state.listAttempts()
	if err != nil {
		return err
	}
	if err := removeLeftovers(ctx, a.state, a.docker); err != nil {
		return err
	}

	for id, dir := range dirs {
		result, output := dir.readResult()
		a.attempts[id] = &attempt{
			id:     id,
			dir:    dir,
			output: output,
			stop:   func(error) {},
			result: &result,
		}
	}
	return nil
}

// serve runs the background goroutines until a.ctx is cancelled and every attempt has ended.
func (a *agent) serve() {
	// The connection must outlive a.ctx, so that it can report how the attempts ended.
	ctx, stopBackground := context.WithCancel(context.WithoutCancel(a.ctx))

	var background sync.WaitGroup
	background.Go(func() { a.stayConnected(ctx) })
	background.Go(func() { a.disks.watch(ctx) })
	if a.metadata != nil {
		background.Go(func() { a.watchSpotNotice(ctx) })
	}
	if a.options.PruneImages {
		background.Go(func() { a.docker.prunePeriodically(ctx) })
	}

	<-a.ctx.Done()
	a.log.Info("stopping", "cause", context.Cause(a.ctx))
	a.waitForAttempts()
	a.waitForFinalReports()
	_ = a.cache.Clear() // The next agent tries again.

	stopBackground()
	background.Wait()
}

// waitForAttempts waits for the goroutine of every attempt. a.ctx must already be cancelled.
func (a *agent) waitForAttempts() {
	// startAttempt checks a.ctx and starts its goroutine while it holds a.mu. Taking
	// the lock once therefore ensures that no attempt starts after Wait has begun.
	a.update(func() {})
	a.attemptGoroutines.Wait()
}

// waitForFinalReports gives the dispatcher a short time to store the remaining results.
func (a *agent) waitForFinalReports() {
	deadline := time.Now().Add(finalReportTimeout)
	for time.Now().Before(deadline) {
		// Pausing first also gives the last lines of the log the time to be sent.
		time.Sleep(finalReportPollInterval)
		if _, finished := a.countAttempts(); finished == 0 {
			return
		}
	}
}

// countAttempts counts the attempts in progress, and those whose result the dispatcher has not yet acknowledged.
func (a *agent) countAttempts() (running, finished int) {
	a.mu.Lock()
	defer a.mu.Unlock()

	for _, at := range a.attempts {
		if at.result == nil {
			running++
		} else {
			finished++
		}
	}
	return running, finished
}

// update calls change while holding a.mu, and then wakes the goroutine that sends reports.
func (a *agent) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()

	change()
	a.wakeReporter()
}

// wakeReporter tells sendReports to look for something to send. It never blocks and
// takes no lock, so it is safe to call while holding any lock.
func (a *agent) wakeReporter() {
	select {
	case a.reportWakeup <- struct{}{}:
	default:
	}
}

// sleep waits for the given time. It returns an error if ctx is cancelled first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
