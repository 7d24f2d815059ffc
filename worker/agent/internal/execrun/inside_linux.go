package execrun

// This file is the part that runs inside a container.

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

//nolint:gochecknoinits // Waiting for main would use the container's memory; see package pid1.
func init() {
	if len(os.Args) == 2 && os.Args[0] == pid1.Path && os.Args[1] == InsideArgument && os.Getpid() != 1 {
		serveAgent()
		syscall.Exit(0) // os.Exit would also run the hooks of a test build.
	}
}

// serveAgent runs one session. The agent ends it by closing this program's standard input.
func serveAgent() {
	// A stop sends SIGTERM to every process, and the agent may vanish. This one must outlive the command either way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)

	agent := frame.NewStream(os.Stdin, os.Stdout)
	first, err := agent.Read()
	spec, ok := frame.ParseSpec(first)
	if err != nil || !ok {
		return
	}

	started, hadMemoryKill := pid1.JoinContainer()
	command, err := Start(Options{
		Spec:         spec,
		BaseEnv:      os.Environ(),
		FindProgram:  pid1.FindProgram,
		OpenTerminal: openTerminal,
	})
	started()
	if err != nil {
		reportStartFailure(agent, spec, err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	output := &pacedOutput{agent: agent, unanswered: make(chan struct{}, frame.Window), closed: make(chan struct{})}
	go func() {
		status := command.Wait(output.send)
		if status == statusSignalBase+int(syscall.SIGKILL) && hadMemoryKill() {
			_ = agent.Write(frame.Frame{Kind: frame.MemoryKill})
		}
		_ = agent.Write(frame.NewExit(status))
	}()

	// This goes on after the command has exited. Podman can lose the last output of a program that leaves input unread.
	for {
		f, err := agent.Read()
		if err != nil {
			break
		}
		if f.Kind == frame.Consumed {
			output.answered()
		} else {
			command.Handle(f)
		}
	}
	close(output.closed)
	command.HangUp()
}

// A pacedOutput sends at most a [frame.Window] of output that the agent has not answered.
//
// A slow client must hold the command up here, and not in the engine. While Podman is
// blocked it does not reap this process, and until it has, the container cannot exit.
type pacedOutput struct {
	agent      *frame.Stream
	unanswered chan struct{}

	// closed is closed when the agent has hung up.
	closed chan struct{}
}

func (o *pacedOutput) send(f frame.Frame) error {
	if f.Kind != frame.Consumed {
		select {
		case o.unanswered <- struct{}{}:
		case <-o.closed:
			return io.ErrClosedPipe
		}
	}
	return o.agent.Write(f)
}

func (o *pacedOutput) answered() {
	select {
	case <-o.unanswered:
	default:
	}
}

// reportStartFailure ignores errors, which mean that the agent has gone.
func reportStartFailure(agent *frame.Stream, spec frame.Spec, err error) {
	startErr, ok := errors.AsType[*StartError](err)
	if !ok {
		_ = agent.Write(frame.NewFailure(err.Error()))
		return
	}
	_ = agent.Write(startErr.Output(spec))
	_ = agent.Write(frame.NewExit(startErr.Status))
}

// openTerminal opens one of the container's own pseudo-terminals. The libraries for this are initialised too late.
func openTerminal() (ours, theirs *os.File, err error) {
	ours, err = os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}

	var unlocked, number uint32
	err = errors.Join(
		ioctl(ours, syscall.TIOCSPTLCK, unsafe.Pointer(&unlocked)),
		ioctl(ours, syscall.TIOCGPTN, unsafe.Pointer(&number)),
	)
	if err == nil {
		theirs, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|syscall.O_NOCTTY, 0)
	}
	if err != nil {
		_ = ours.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}
