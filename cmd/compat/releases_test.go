// Package compat_test checks that this checkout keeps working for the users of every earlier release.
//
// It takes each release's source from git history and compares it with the checkout. A source archive
// or a shallow clone has no history, so these tests run only with the -releases flag. `make compat` sets it.
package compat_test

import (
	"bytes"
	"flag"
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommits lists every release, oldest first. Add a line for each new release.
var releasedCommits = []string{
	"2ade2fd16fbad1075b08ab50a275c84dc67938b7",
}

var checkReleases = flag.Bool("releases", false, "compare this checkout with the releases in git history")

// checkoutDir is the root of the repository, relative to this package.
const checkoutDir = "../.."

// forEachRelease runs a subtest for each release, and gives it a directory that holds the release's source.
func forEachRelease(t *testing.T, test func(t *testing.T, sourceDir string)) {
	if !*checkReleases {
		t.Skip("this test needs git history; run it with `make compat`")
	}
	for _, commit := range releasedCommits {
		t.Run(commit[:7], func(t *testing.T) {
			test(t, extractSource(t, commit))
		})
	}
}

// extractSource copies a commit's files to a temporary directory. Unlike `git worktree`, it writes nothing
// to the repository, so an interrupted test leaves nothing to clean up there.
func extractSource(t *testing.T, commit string) string {
	t.Helper()
	lookup := exec.CommandContext(t.Context(), "git", "-C", checkoutDir, "cat-file", "-e", commit+"^{commit}")
	if output, err := lookup.CombinedOutput(); err != nil {
		t.Fatalf("cannot find the released commit %s in git history: %v\n%s"+
			"Run this test in a full clone. In a shallow clone, run `git fetch --unshallow` first.",
			commit, err, output)
	}

	archive := filepath.Join(t.TempDir(), "source.tar")
	sourceDir := t.TempDir()
	mustRun(t, exec.CommandContext(t.Context(), "git", "-C", checkoutDir, "archive", "--output", archive, commit))
	mustRun(t, exec.CommandContext(t.Context(), "tar", "-xf", archive, "-C", sourceDir))
	return sourceDir
}

// mustRun returns a command's standard output, and ends the test if the command fails.
func mustRun(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}
