package main

// Most tests in this package are end-to-end: they start real dispatchers and
// agents as separate processes. server_test.go has the code that starts them.

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// TestMain puts this test program on PATH as berth, so that the race detector
// also watches the dispatchers and agents that the tests start.
func TestMain(m *testing.M) {
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	testscript.Main(suite{m}, map[string]func(){"berth": main})
}

// A suite runs the tests with the database that BERTH_TEST_DATABASE asks for.
type suite struct{ *testing.M }

func (s suite) Run() int { return realpart.WithSharedPostgres(s.M.Run) }
