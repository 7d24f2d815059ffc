package dispatcher

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud/ec2"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// programs is the builds of berth that the dispatcher serves to new nodes. The
// files stay open, so an upgrade on disk does not change them under their checksums.
type programs map[container.Arch]*program

type program struct {
	file    *os.File
	size    int64
	sha256  string
	arch    container.Arch // empty if it is no Linux program that nodes could run
	dynamic bool
}

// openPrograms opens the files that the settings name, and this program for its
// own architecture if they name nothing for that.
func openPrograms(c *config.Config, executable string) (programs, error) {
	all := programs{}
	for name, agent := range c.Cloud.EC2.Agents {
		if agent.File == "" {
			continue
		}
		p, err := openProgram(agent.File)
		if err == nil {
			if all[container.Arch(name)] = p; p.arch != container.Arch(name) {
				err = fmt.Errorf("%s is no Linux program for %s; %s", agent.File, name, buildFix(container.Arch(name)))
			}
		}
		if err != nil {
			all.close()
			return nil, fmt.Errorf("cloud.ec2.agents.%s.file: %w", name, err)
		}
	}
	if own, err := openProgram(executable); err == nil { // without it, nodes use what their image has
		if _, given := c.Cloud.EC2.Agents[string(own.arch)]; given || own.arch == "" {
			_ = own.file.Close() // it was only read
		} else {
			all[own.arch] = own
		}
	}
	return all, nil
}

func buildFix(arch container.Arch) string {
	return fmt.Sprintf("build one with CGO_ENABLED=0 GOOS=linux GOARCH=%s go build ./cmd/berth", arch)
}

func openProgram(path string) (*program, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	p, sum := &program{file: file}, sha256.New()
	if p.size, err = io.Copy(sum, file); err != nil {
		_ = file.Close() // it was only read
		return nil, err
	}
	p.sha256 = hex.EncodeToString(sum.Sum(nil))
	if binary, err := elf.NewFile(file); err == nil && (binary.OSABI == elf.ELFOSABI_NONE || binary.OSABI == elf.ELFOSABI_LINUX) {
		p.arch = map[elf.Machine]container.Arch{elf.EM_X86_64: container.AMD64, elf.EM_AARCH64: container.ARM64}[binary.Machine]
		p.dynamic = slices.ContainsFunc(binary.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })
	}
	return p, nil
}

func (all programs) close() {
	for _, p := range all {
		_ = p.file.Close() // it was only read
	}
}

// sources returns where the nodes of each architecture get the program.
func (all programs) sources(c *config.Config, dispatcher wire.Join) map[container.Arch]ec2.Program {
	sources := map[container.Arch]ec2.Program{}
	for arch, agent := range c.Cloud.EC2.Agents {
		sources[container.Arch(arch)] = ec2.Program{URL: agent.URL, SHA256: agent.SHA256}
	}
	for arch, p := range all {
		sources[arch] = ec2.Program{URL: strings.TrimSuffix(dispatcher.URL, "/") + wire.ProgramPath + p.sha256, SHA256: p.sha256, Pin: dispatcher.Pin}
	}
	return sources
}

// ServeHTTP needs no token: the program is no secret, and a node has none yet.
func (all programs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for _, p := range all {
		if p.sha256 == r.PathValue("sha256") {
			w.Header().Set("Content-Type", "application/octet-stream")
			http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(p.file, 0, p.size))
			return
		}
	}
	http.Error(w, "this dispatcher has no program with that checksum", http.StatusNotFound)
}
