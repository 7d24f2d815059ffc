package dispatcher

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestNodesGetTheProgramOfTheirChecksumEvenAfterAnUpgrade(t *testing.T) {
	// A copy of the test's own executable stands in for berth.
	executable, err := os.Executable()
	must(t, err)
	original, err := os.ReadFile(executable)
	must(t, err)
	c := &config.Config{StateDir: t.TempDir(), AdvertiseURL: "https://127.0.0.1/"}
	path := filepath.Join(c.StateDir, "berth")
	must(t, os.WriteFile(path, original, 0o600))

	served, err := openPrograms(c, path)
	must(t, err)
	defer served.close()
	must(t, host.WriteFile(path, []byte("an upgrade")))

	mux := http.NewServeMux()
	mux.Handle(wire.ProgramPath+"{sha256}", served)
	join, address := serveToRemoteClients(t, c, mux)
	sources := served.sources(c, join)
	source, found := sources[container.Arch(runtime.GOARCH)]
	if found != (runtime.GOOS == "linux") {
		t.Fatalf("on %s, the sources are %v; want its own program only on Linux", runtime.GOOS, sources)
	}
	if !found {
		return
	}

	if want := fmt.Sprintf("%x", sha256.Sum256(original)); source.SHA256 != want {
		t.Errorf("nodes are given the checksum %s; want %s", source.SHA256, want)
	}
	if source.Pin != join.Pin {
		t.Errorf("nodes are given the pin %q; want %q", source.Pin, join.Pin)
	}
	url := strings.Replace(source.URL, "127.0.0.1", address, 1)
	if got := fetch(t, url, filepath.Join(c.StateDir, host.CertFile)); got != string(original) {
		t.Errorf("%s gave %d bytes; want the original %d", url, len(got), len(original))
	}
}

// writeELF writes the header of a Linux program, which is all that a dispatcher inspects.
func writeELF(t *testing.T, path string, machine elf.Machine) {
	header := elf.Header64{Machine: uint16(machine), Version: uint32(elf.EV_CURRENT)}
	copy(header.Ident[:], elf.ELFMAG)
	header.Ident[elf.EI_CLASS] = byte(elf.ELFCLASS64)
	header.Ident[elf.EI_DATA] = byte(elf.ELFDATA2LSB)
	header.Ident[elf.EI_VERSION] = byte(elf.EV_CURRENT)
	encoded, err := binary.Append(nil, binary.LittleEndian, header)
	must(t, err)
	must(t, os.WriteFile(path, encoded, 0o600))
}

func TestAgentsAreFoundBesideTheDispatcher(t *testing.T) {
	const notForLinux = elf.EM_NONE
	type names = map[container.Arch]string
	for name, test := range map[string]struct {
		own, besideForArm elf.Machine
		agents            map[string]config.Agent
		want              names
	}{
		"on Linux its own program comes first": {
			own: elf.EM_X86_64, besideForArm: elf.EM_AARCH64,
			want: names{container.AMD64: "berth", container.ARM64: "berth-linux-arm64"},
		},
		"elsewhere both are beside it": {
			own: notForLinux, besideForArm: elf.EM_AARCH64,
			want: names{container.AMD64: "berth-linux-amd64", container.ARM64: "berth-linux-arm64"},
		},
		"the settings win": {
			own: elf.EM_X86_64, besideForArm: elf.EM_AARCH64,
			agents: map[string]config.Agent{"arm64": {URL: "https://example.com/berth"}},
			want:   names{container.AMD64: "berth"},
		},
		"a file for the wrong architecture is not served": {
			own: elf.EM_X86_64, besideForArm: elf.EM_X86_64,
			want: names{container.AMD64: "berth"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			release := t.TempDir()
			writeELF(t, filepath.Join(release, "berth"), test.own)
			writeELF(t, filepath.Join(release, "berth-linux-amd64"), elf.EM_X86_64)
			writeELF(t, filepath.Join(release, "berth-linux-arm64"), test.besideForArm)
			link := filepath.Join(t.TempDir(), "berth")
			must(t, os.Symlink(filepath.Join(release, "berth"), link))

			c := &config.Config{}
			c.Cloud.EC2.Agents = test.agents
			served, err := openPrograms(c, link)
			must(t, err)
			defer served.close()

			got := names{}
			for arch, p := range served {
				got[arch] = filepath.Base(p.file.Name())
			}
			if !maps.Equal(got, test.want) {
				t.Errorf("it serves %v, want %v", got, test.want)
			}
		})
	}
}
