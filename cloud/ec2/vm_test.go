package ec2_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// guestInit is the first and only program that the guest's kernel starts. It
// runs one test, whose name fills the placeholder, and powers off.
const guestInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /proc /tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
ip link set lo up
CI=true BERTH_TEST_GUEST=true PATH=/tools:/bin /tools/test -test.v -test.run='^%s$'
poweroff -f
`

// inGuest reports whether this process was started by [runInGuest].
func inGuest() bool {
	return os.Getenv("BERTH_TEST_GUEST") == "true"
}

// runInGuest runs the calling test again, in a virtual machine that has no disk
// and no network. The guest has BusyBox, and copies of the named programs.
func runInGuest(t *testing.T, programs ...string) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		realpart.Missing(t, "Linux on amd64")
	}
	qemu := exec.CommandContext(t.Context(), realpart.Need(t, "qemu-system-x86_64"),
		"-accel", "tcg", "-m", "1024", "-nic", "none", "-nographic", "-no-reboot",
		"-kernel", guestKernel(t), "-initrd", guestFiles(t, programs),
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off")

	console, err := qemu.CombinedOutput()
	passed := strings.Contains(string(console), "--- PASS: "+t.Name()+" ")
	if err != nil || !passed {
		t.Fatalf("the test did not pass in the virtual machine (%v):\n%s", err, console)
	}
}

// guestKernel returns the path of a Linux kernel.
func guestKernel(t *testing.T) string {
	kernel := os.Getenv("BERTH_TEST_KERNEL")
	if kernel == "" {
		realpart.Missing(t, "the path of a Linux kernel in BERTH_TEST_KERNEL")
	}
	return kernel
}

// guestFiles writes the guest's root file system as a cpio archive, and returns its path.
func guestFiles(t *testing.T, programs []string) string {
	root := t.TempDir()
	testProgram, err := os.Executable()
	must(t, err)
	busybox := realpart.Need(t, "busybox")

	copyProgram(t, testProgram, root, "/tools/test")
	copyProgram(t, busybox, root, "/bin/busybox")
	for _, name := range programs {
		copyProgram(t, realpart.Need(t, name), root, "/tools/"+name)
	}
	must(t, os.WriteFile(filepath.Join(root, "init"), fmt.Appendf(nil, guestInit, t.Name()), 0o700))

	archive := filepath.Join(t.TempDir(), "root.cpio")
	pack := exec.CommandContext(t.Context(), "sh", "-c", `find . | "$0" cpio -o -H newc >"$1"`, busybox, archive)
	pack.Dir = root
	must(t, pack.Run())
	return archive
}

// copyProgram copies a program to a path in the guest, with the shared libraries that it loads.
func copyProgram(t *testing.T, program, root, guestPath string) {
	copyFile(t, program, filepath.Join(root, guestPath))

	// ldd fails for a static program, which needs no libraries.
	listing, _ := exec.CommandContext(t.Context(), "ldd", program).Output()
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(listing), -1) {
		copyFile(t, library, filepath.Join(root, library))
	}
}

func copyFile(t *testing.T, from, to string) {
	data, err := os.ReadFile(from)
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(to), 0o700))
	must(t, os.WriteFile(to, data, 0o700))
}
