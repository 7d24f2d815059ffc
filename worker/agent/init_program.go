package agent

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

const (
	// runningProgram is the file that this process was started from, even if that has since been replaced.
	// Only Linux has it. On any other system, this program could not run in a container anyway.
	runningProgram = "/proc/self/exe"

	// loaderPath is where a container finds the dynamic loader for a program that needs one.
	loaderPath = pid1.Folder + "/loader"
)

// An initProgram provides the files with which a container can run this program as its
// init. It is safe for concurrent use, and its zero value is ready to use.
type initProgram struct {
	// mu guards the fields below. It is held while the program is copied.
	mu sync.Mutex

	// libraries is nil until they have been looked for, and is empty for a static program.
	libraries []initFile

	// copyPath is the copy of the program, or "" if none has been needed.
	copyPath string
}

// An initFile is a file on the node, and the path at which a container gets it.
type initFile struct {
	source string
	target string

	// isOurs is set if the agent made the file, and so may change its SELinux label.
	isOurs bool
}

// files returns the files to mount, and the start of the container's command line.
// If the program has to be copied, the copy goes in the state folder.
func (p *initProgram) files(state stateDir) (files []initFile, command []string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	program, err := p.locate(state)
	if err != nil {
		return nil, nil, err
	}
	if p.libraries == nil {
		p.libraries, err = findLibraries()
		if err != nil {
			return nil, nil, err
		}
	}

	command = []string{pid1.Path}
	if len(p.libraries) > 0 {
		command = []string{loaderPath, "--library-path", pid1.Folder, pid1.Path}
	}
	return append([]initFile{program}, p.libraries...), command, nil
}

// locate returns the installed program if it can, since all containers then share its pages with the agent.
// A copy is needed if an upgrade has replaced the file, or if not every user may run it.
func (p *initProgram) locate(state stateDir) (initFile, error) {
	running, err := os.Stat(runningProgram)
	if err != nil {
		return initFile{}, fmt.Errorf("finding berth's program for Linux: %w", err)
	}

	const readAndExecuteByAll = 0o555
	path, _ := os.Executable() // After an error, Stat fails too.
	installed, err := os.Stat(path)
	if err == nil && os.SameFile(running, installed) && installed.Mode()&readAndExecuteByAll == readAndExecuteByAll {
		return initFile{source: path, target: pid1.Path}, nil
	}

	if _, err := os.Stat(p.copyPath); err != nil {
		if err := copyRunningProgram(state.initFile()); err != nil {
			return initFile{}, fmt.Errorf("copying berth's program: %w", err)
		}
		p.copyPath = state.initFile()
	}
	return initFile{source: p.copyPath, target: pid1.Path, isOurs: true}, nil
}

func copyRunningProgram(path string) error {
	source, err := os.Open(runningProgram)
	if err != nil {
		return err
	}
	defer source.Close()

	destination, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(destination, source)
	return errors.Join(err, destination.Chmod(0o755), destination.Close())
}

// findLibraries returns the loader and the shared libraries that this process uses. A released
// berth has none, but "go install" links it to the C library, which an image may lack.
func findLibraries() ([]initFile, error) {
	loader, err := readLoaderPath(runningProgram)
	if err != nil {
		return nil, err
	}
	if loader == "" {
		return []initFile{}, nil
	}

	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, err
	}

	files := []initFile{{source: loader, target: loaderPath}}
	for line := range strings.Lines(string(mappings)) {
		// A line ends with the absolute path of the file that is mapped, if there is one.
		_, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		path = "/" + strings.TrimSuffix(path, " (deleted)")
		name := readLibraryName(path)

		file := initFile{source: path, target: pid1.Folder + "/" + name}
		if name != "" && name != filepath.Base(loader) && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files, nil
}

// readLoaderPath returns the dynamic loader that a program names, or "" if it is static.
func readLoaderPath(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()

	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			path, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(path), "\x00"), err
		}
	}
	return "", nil
}

// readLibraryName returns the name by which the loader looks for a shared library, or "" if the file is not one.
func readLibraryName(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()

	names, _ := file.DynString(elf.DT_SONAME)
	if len(names) == 0 {
		return ""
	}
	return names[0]
}
