package dispatcher

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// programs holds the builds of berth that new nodes download from the dispatcher,
// to run as their agent. These are the ones that the present settings name. A
// [programArchive] also has those that nodes were launched with earlier.
type programs map[container.Arch]*program

type program struct {
	file              *os.File
	size              int64
	sha256            string
	arch              container.Arch // empty unless it is a Linux program that nodes could run
	dynamicallyLinked bool
}

// openPrograms opens the agents that the settings name as files. For an architecture
// that the settings leave out, it adds the running program, or else an agent that is beside it.
func openPrograms(c *config.Config, executable string) (programs, error) {
	all := programs{}
	for name, agent := range c.Cloud.EC2.Agents {
		if agent.File == "" {
			continue
		}
		arch := container.Arch(name)
		p, err := openProgramFor(arch, agent.File)
		if err != nil {
			all.close()
			return nil, fmt.Errorf("cloud.ec2.agents.%s.file: %w", name, err)
		}
		all[arch] = p
	}
	all.addOwn(c, executable)
	all.addBundled(c, executable)
	return all, nil
}

// addOwn adds the running program, if nodes can use it. It is no error if they
// cannot, because their image may already have berth.
func (all programs) addOwn(c *config.Config, executable string) {
	own, err := openProgram(executable)
	if err != nil {
		return
	}
	_, overridden := c.Cloud.EC2.Agents[string(own.arch)]
	if overridden || own.arch == "" {
		own.close()
		return
	}
	all[own.arch] = own
}

// addBundled adds the agents that a release archive puts beside the program, for the architectures
// that have none yet. As in addOwn, a file that is missing or that nodes could not run is no error.
func (all programs) addBundled(c *config.Config, executable string) {
	target, err := filepath.EvalSymlinks(executable)
	if executable == "" || err != nil {
		return
	}
	for _, arch := range []container.Arch{container.AMD64, container.ARM64} {
		_, configured := c.Cloud.EC2.Agents[string(arch)]
		if configured || all[arch] != nil {
			continue
		}
		p, err := openProgramFor(arch, filepath.Join(filepath.Dir(target), bundledAgentName(arch)))
		if err == nil {
			all[arch] = p
		}
	}
}

// bundledAgentName is the name that "make dist" gives to the agent for an architecture.
func bundledAgentName(arch container.Arch) string { return "berth-linux-" + string(arch) }

// openProgramFor opens a program, and checks that it runs on Linux on an architecture.
func openProgramFor(arch container.Arch, path string) (*program, error) {
	p, err := openProgram(path)
	if err != nil {
		return nil, err
	}
	if p.arch != arch {
		p.close()
		return nil, fmt.Errorf("%s is not a Linux program for %s; %s", path, arch, howToBuild(arch))
	}
	return p, nil
}

func howToBuild(arch container.Arch) string {
	return fmt.Sprintf("build one with CGO_ENABLED=0 GOOS=linux GOARCH=%s go build ./cmd/berth", arch)
}

func openProgram(path string) (*program, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	p := &program{file: file}
	hash := sha256.New()
	p.size, err = io.Copy(hash, file)
	if err != nil {
		p.close()
		return nil, err
	}
	p.sha256 = hex.EncodeToString(hash.Sum(nil))
	p.arch, p.dynamicallyLinked = inspectELF(file)
	return p, nil
}

// inspectELF returns an empty architecture for anything but a Linux program that nodes could run.
func inspectELF(file io.ReaderAt) (arch container.Arch, dynamicallyLinked bool) {
	binary, err := elf.NewFile(file)
	if err != nil {
		return "", false
	}
	// Most Linux programs, including Go's, name no operating system at all.
	if binary.OSABI != elf.ELFOSABI_NONE && binary.OSABI != elf.ELFOSABI_LINUX {
		return "", false
	}
	archOf := map[elf.Machine]container.Arch{elf.EM_X86_64: container.AMD64, elf.EM_AARCH64: container.ARM64}
	namesALoader := func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP }
	return archOf[binary.Machine], slices.ContainsFunc(binary.Progs, namesALoader)
}

func (p *program) close() {
	_ = p.file.Close() // it was only read
}

func (all programs) close() {
	for _, p := range all {
		p.close()
	}
}

// sources returns where the nodes of each architecture download the agent: from
// this dispatcher if it has the program, and otherwise from the URL in the settings.
func (all programs) sources(c *config.Config, join wire.Join) map[container.Arch]ec2.Program {
	sources := map[container.Arch]ec2.Program{}
	for arch, agent := range c.Cloud.EC2.Agents {
		sources[container.Arch(arch)] = ec2.Program{URL: agent.URL, SHA256: agent.SHA256}
	}
	baseURL := strings.TrimSuffix(join.URL, "/") + wire.ProgramPath
	for arch, p := range all {
		sources[arch] = ec2.Program{URL: baseURL + p.sha256, SHA256: p.sha256, Pin: join.Pin}
	}
	return sources
}

func (all programs) checksums() map[container.Arch]string {
	checksums := map[container.Arch]string{}
	for arch, p := range all {
		checksums[arch] = p.sha256
	}
	return checksums
}

// find returns the program with a checksum, or nil.
func (all programs) find(checksum string) *program {
	for _, p := range all {
		if p.sha256 == checksum {
			return p
		}
	}
	return nil
}

// contents returns a reader with its own position in the shared file.
func (p *program) contents() io.ReadSeeker { return io.NewSectionReader(p.file, 0, p.size) }

func (p *program) writeTo(w io.Writer) error {
	_, err := io.Copy(w, p.contents())
	return err
}

// ServeHTTP serves a program by its checksum. It asks for no token, because the
// program is not a secret, and a booting node has no token yet.
func (all programs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p := all.find(r.PathValue("sha256"))
	if p == nil {
		http.Error(w, "this dispatcher has no program with that checksum", http.StatusNotFound)
		return
	}
	serveProgram(w, r, p.contents())
}

func serveProgram(w http.ResponseWriter, r *http.Request, contents io.ReadSeeker) {
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, contents)
}
