package agent

import (
	"errors"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// The messages in these tests are modelled on those of Docker, Podman, runc, crun and
// common registries. TestDockerRuntime checks the most common ones against a real engine.

func TestClassifyPullError(t *testing.T) {
	expectFailures(t, pullingImage, map[engineFailure][]string{
		engineDiskFull: {
			"write /var/lib/docker/tmp/GetImageBlob1: no space left on device",
			"500 Internal Server Error: writing blob: No space left on device",
		},
		registryRateLimited: {
			"toomanyrequests: You have reached your pull rate limit",
			"unexpected status code 429 Too Many Requests",
			"api error ThrottlingException: Rate exceeded",
			"denied: too many requests", // A rate limit takes precedence over "denied".
		},
		registryBusy: {
			"reading manifest 1: 503 Service Unavailable",
			"reading manifest 1: 502 Bad Gateway",
			"reading manifest 1: 504 Gateway Timeout",
			"reading manifest 1: 500 Internal Server Error",
			"received unexpected HTTP status: 520",
			"reading blob: unexpected EOF",
			"read tcp: connection reset by peer",
		},
		imageUnavailable: {
			"reading manifest absent: manifest unknown",
			"name unknown: The repository does not exist in the registry",
			"failed to resolve reference: tools:absent: not found",
			"no matching manifest for linux/arm64 in the manifest list entries",
			"no image found in manifest list for architecture arm64",
			"pull access denied for tools",
			"unauthorized: incorrect username or password",
			"reading manifest 1: authentication required",
			"invalid reference format",
			"invalid repository name",
		},
		registryUnreachable: {
			"dial tcp: lookup registry.example: no such host",
			"pinging container registry: connection refused",
			"dial tcp: lookup ghcr.io on 10.0.0.2:53: server misbehaving",
			"lookup ghcr.io: Temporary failure in name resolution",
			"dial udp 10.0.0.2:53: connect: network is unreachable",
			"dial tcp 192.0.2.1:443: connect: no route to host",
			"dial tcp 192.0.2.1:443: i/o timeout",
			"dial tcp 192.0.2.1:443: connect: permission denied", // This is a firewall, not the registry.
			"net/http: TLS handshake timeout",
			"request canceled while waiting for connection (Client.Timeout exceeded while awaiting headers)",
			`Get "https://registry-1.docker.io/v2/": context deadline exceeded`,
		},
		unknownFailure: {
			"tls: failed to verify certificate: x509: certificate signed by unknown authority",
		},
	})
}

func TestClassifyStartError(t *testing.T) {
	expectFailures(t, startingContainer, map[engineFailure][]string{
		commandNotFound: {
			`exec: "tool": executable file not found in $PATH`,
			"crun: executable file `tool` not found in $PATH",
			"exec /bin/tool: no such file or directory",
			"stat /scratch/tool: no such file or directory", // The command takes precedence over a mount.
		},
		commandCannotExecute: {
			`exec: "/etc/passwd": permission denied`,
			`exec: "/dev": is a directory`,
			"exec /bin/tool: exec format error",
			"exec /bin/tool: the file is not executable",
			`chdir to "/work" failed: permission denied`,
			`workdir "/work" does not exist on container`,
			"Cwd must be an absolute path",
			"mkdir /etc/passwd: not a directory",
			"exec /bin/sh: argument list too long",
		},
		unknownUser: {
			"unable to find user ann: no matching entries in passwd file",
			"unable to find group staff: no matching entries in group file",
		},
		limitTooHigh: {
			"runc: runc create failed: unable to start container process: error during container init: " +
				"error setting rlimits for ready process: error setting rlimit type 7: operation not permitted: OCI permission denied",
			"crun: setrlimit `RLIMIT_NPROC`: Operation not permitted: OCI permission denied",
		},
		containerRejected: {
			`error mounting "/var/lib/berth/attempts/c-1.1/scratch/proc/x" to rootfs`,
		},
		memoryLimitTooLow: {
			"container init was OOM-killed",
			"cannot start the container (memory limit too low?)",
			"unable to set memory limit to 6291456",
		},
		unknownFailure: {
			"invalid signal: SIGNONE",
		},
		nodeBroken: {
			`could not select device driver "" with capabilities: [[gpu]]`,
			"nvidia-container-cli: initialization error: nvml error: driver not loaded",
			"iptables failed: No chain/target/match by that name",
			"mkdir /var/lib/docker/overlay2/1-init: read-only file system",
			"write /var/lib/docker/containers/1/hosts: input/output error",
			"default OCI runtime not found: invalid argument",
			"unknown runtime specified runc",
			"mkdir /var/lib/berth/attempts/c-1.1/scratch/out: no space left on device",
			"network berth not found",
			"open /run/runc/state.json: no such file or directory",
			"open /sys/fs/cgroup/cpu.max: permission denied",
		},
	})
}

// expectFailures checks that each message is classified as the failure that it is listed under.
func expectFailures(t *testing.T, operation engineOperation, messagesByFailure map[engineFailure][]string) {
	t.Helper()
	for want, messages := range messagesByFailure {
		for _, message := range messages {
			if got := classifyEngineError(operation, errors.New(message)); got != want {
				t.Errorf("%q is classified as %q, want %q", message, got, want)
			}
		}
	}
}

func TestClassifyEngineErrorByType(t *testing.T) {
	// This error's text says "no such file", which must not be blamed on the task.
	absent, err := client.New(client.WithHost("unix://" + t.TempDir() + "/absent"))
	must(t, err)
	defer absent.Close()
	_, connectionErr := absent.Info(t.Context(), client.InfoOptions{})

	const message = "these words mean nothing"
	tests := map[string]struct {
		operation engineOperation
		err       error
		want      engineFailure
	}{
		"pull, no engine":    {pullingImage, connectionErr, engineUnreachable},
		"pull, not found":    {pullingImage, errdefs.ErrNotFound.WithMessage(message), imageUnavailable},
		"pull, invalid":      {pullingImage, errdefs.ErrInvalidArgument.WithMessage(message), imageUnavailable},
		"pull, unauthorized": {pullingImage, errdefs.ErrUnauthenticated.WithMessage(message), imageUnavailable},
		"pull, forbidden":    {pullingImage, errdefs.ErrPermissionDenied.WithMessage(message), imageUnavailable},
		"start, no engine":   {startingContainer, connectionErr, engineUnreachable},
		"start, invalid":     {startingContainer, errdefs.ErrInvalidArgument.WithMessage(message), containerRejected},
		"start, not found":   {startingContainer, errdefs.ErrNotFound.WithMessage(message), unknownFailure},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if got := classifyEngineError(test.operation, test.err); got != test.want {
				t.Errorf("%q is classified as %q, want %q", test.err, got, test.want)
			}
		})
	}
}

func TestOnlyAPathInAReadOnlyMountIsTheTasksFault(t *testing.T) {
	const runc = "Error response from daemon: failed to create shim task: OCI runtime create failed: " +
		"runc create failed: unable to start container process: error during container init: "
	tests := map[string]string{
		runc + "mkdir /ref/absent: read-only file system: unknown": "/ref",
		runc + `error mounting "/data/containers/1/resolv.conf" to rootfs at "/etc/resolv.conf": ` +
			"open /data/overlay2/1/merged/etc/resolv.conf: read-only file system: unknown": "/etc",

		runc + "mkdir /reference/absent: read-only file system: unknown": "",
		runc + "mkdir /ref/absent: input/output error: unknown":          "",
		"mkdir /var/lib/docker/overlay2/1-init: read-only file system":   "",
	}
	for message, want := range tests {
		if got := readOnlyMountInTheWay(errors.New(message), []string{"/var", "/ref", "/etc"}); got != want {
			t.Errorf("got %q for %q, want %q", got, message, want)
		}
	}
}
