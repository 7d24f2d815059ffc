package execrun

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"github.com/berth-dispatch/berth/internal/protocol/frame"
)

const (
	// outputGrace is how long to wait for the end of the output after the
	// command has exited. A process in the background may keep it open for ever.
	outputGrace = 500 * time.Millisecond

	// maxPipeBytes is the most that an ordinary process can make a pipe hold.
	maxPipeBytes = 1 << 20

	// EndOfFileKey is Ctrl-D. A terminal cannot be closed in only one direction, so this stands for the end of its input.
	EndOfFileKey = "\x04"
)

// streams holds both ends of a command's standard streams, which are pipes or one terminal.
type streams struct {
	isTerminal bool
	theirs     [3]*os.File

	stdin   *os.File
	outputs []output
}

func openStreams(options Options) (*streams, error) {
	if options.Spec.Terminal == nil {
		return openPipes()
	}

	ours, theirs, err := options.OpenTerminal()
	if err != nil {
		return nil, errors.New("opening a terminal: " + err.Error())
	}
	resize(ours, *options.Spec.Terminal)
	return &streams{
		isTerminal: true,
		theirs:     [3]*os.File{theirs, theirs, theirs},
		stdin:      ours,
		outputs:    []output{{kind: frame.Stdout, file: ours}},
	}, nil
}

func openPipes() (*streams, error) {
	stdinReader, stdinWriter, stdinErr := os.Pipe()
	stdoutReader, stdoutWriter, stdoutErr := os.Pipe()
	stderrReader, stderrWriter, stderrErr := os.Pipe()
	s := &streams{
		theirs:  [3]*os.File{stdinReader, stdoutWriter, stderrWriter},
		stdin:   stdinWriter,
		outputs: []output{{kind: frame.Stdout, file: stdoutReader}, {kind: frame.Stderr, file: stderrReader}},
	}
	if err := errors.Join(stdinErr, stdoutErr, stderrErr); err != nil {
		s.closeTheirs()
		s.closeOurs()
		return nil, err
	}
	return s, nil
}

func (s *streams) endInput() {
	if s.isTerminal {
		_, _ = s.stdin.WriteString(EndOfFileKey)
	} else {
		_ = s.stdin.Close()
	}
}

// closeTheirs and closeOurs ignore errors, because a file may be nil or listed twice.
func (s *streams) closeTheirs() {
	for _, file := range s.theirs {
		_ = file.Close()
	}
}

func (s *streams) closeOurs() {
	_ = s.stdin.Close()
	for _, out := range s.outputs {
		_ = out.file.Close()
	}
}

// An output is our end of a stream that the command writes to.
type output struct {
	kind frame.Kind
	file *os.File
}

// copyTo sends the output until its end, or until a short time after finish.
// It goes on reading after send has failed, so that the command can still exit.
func (o output) copyTo(send func(frame.Frame) error) {
	buffer := make([]byte, frame.MaxData)
	for {
		length, err := o.file.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return // A pipe gives io.EOF, and a terminal gives EIO.
		}
		_ = send(frame.Frame{Kind: o.kind, Data: buffer[:length]})
	}

	// The time may have gone in waiting for a slow client, so what the command wrote may still be unread.
	for total := 0; total < maxPipeBytes; {
		length := 0
		control(o.file, func(fd uintptr) { length, _ = syscall.Read(int(fd), buffer) })
		if length <= 0 {
			return
		}
		_ = send(frame.Frame{Kind: o.kind, Data: buffer[:length]})
		total += length
	}
}

// finish tells copyTo that the command has exited.
func (o output) finish() {
	_ = o.file.SetReadDeadline(time.Now().Add(outputGrace))
}

// resize sets the size of a terminal, which sends SIGWINCH to the program in it.
func resize(terminal *os.File, size frame.Size) {
	window := [4]uint16{size.Rows, size.Columns} // The other two are its size in pixels.

	// This fails only if the terminal is closed.
	_ = ioctl(terminal, syscall.TIOCSWINSZ, unsafe.Pointer(&window))
}

func ioctl(file *os.File, request uintptr, argument unsafe.Pointer) error {
	errno := syscall.EBADF
	control(file, func(fd uintptr) { _, _, errno = syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(argument)) })
	if errno != 0 {
		return errno
	}
	return nil
}

// control calls use with a file's descriptor, unless the file is closed. File.Fd would make the file blocking.
func control(file *os.File, use func(fd uintptr)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(use)
	}
}
