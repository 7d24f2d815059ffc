package service

import (
	"strconv"
	"strings"
	"testing"
)

func TestExecSessionsAreLimited(t *testing.T) {
	execs := NewExecs(nil)
	var release func()
	open := func(owner, wantRefusal string) {
		t.Helper()
		released, err := execs.reserve(owner)
		if (err == nil) != (wantRefusal == "") || (err != nil && !strings.Contains(err.Error(), wantRefusal)) {
			t.Fatalf("a session for %s: got %v, want the refusal %q", owner, err, wantRefusal)
		}
		if err == nil {
			release = released
		}
	}

	for range maxExecSessionsPerOwner {
		open("ann", "")
	}
	open("ann", "the limit for one owner")
	release()
	open("ann", "")

	for i := range maxExecSessions - maxExecSessionsPerOwner {
		open(strconv.Itoa(i), "")
	}
	open("bob", "the cluster has 1000 exec sessions")
	release()
	open("bob", "")
}
