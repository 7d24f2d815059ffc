package realpart

import (
	"context"
	"fmt"
	"os"
	"testing"
)

// sharedPortVariable is the environment variable through which tests find the server that
// [WithSharedPostgres] started.
const sharedPortVariable = "BERTH_TEST_POSTGRES_PORT"

// OnEachDatabase runs a suite twice, as the subtests "sqlite" and "postgres". Each time that the suite
// needs an empty database, it calls newDatabase for the value of the database setting. For SQLite that
// value is empty, which means a file in the state folder.
func OnEachDatabase(t *testing.T, suite func(t *testing.T, newDatabase func(testing.TB) string)) {
	t.Run("sqlite", func(t *testing.T) {
		suite(t, func(testing.TB) string { return "" })
	})
	t.Run("postgres", func(t *testing.T) {
		suite(t, StartPostgres(t).NewDatabase)
	})
}

// WithSharedPostgres runs a package's tests and returns their exit status. Call it from TestMain, with
// [testing.M.Run]. If BERTH_TEST_DATABASE is "postgres", it runs one server for all of those tests,
// which they use through [DefaultDatabase].
func WithSharedPostgres(tests func() int) int {
	t := &testMainTB{}
	defer t.runCleanups()

	switch kind := os.Getenv("BERTH_TEST_DATABASE"); kind {
	case "", "sqlite":
		// SQLite needs no server.
	case "postgres":
		server := StartPostgres(t)
		must(t, os.Setenv(sharedPortVariable, server.port))
	default:
		t.Fatalf("BERTH_TEST_DATABASE is %q; write sqlite or postgres", kind)
	}
	return tests()
}

// DefaultDatabase returns the value of the database setting for a test that can run on either kind.
// That is a new database on the server of [WithSharedPostgres] if there is one, and otherwise "" for SQLite.
func DefaultDatabase(t testing.TB) string {
	t.Helper()
	port := os.Getenv(sharedPortVariable)
	if port == "" {
		return ""
	}
	shared := &Postgres{binDir: postgresBinDir(t), port: port}
	return shared.NewDatabase(t)
}

// A testMainTB stands in for a test in TestMain, where there is none yet. It has only the methods that
// [StartPostgres] calls. The embedded interface is nil, so any other method panics.
type testMainTB struct {
	testing.TB
	cleanups []func()
}

func (*testMainTB) Helper()                  {}
func (*testMainTB) Name() string             { return "TestMain" }
func (*testMainTB) Context() context.Context { return context.Background() }

func (t *testMainTB) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Skipf fails, because whoever asked for PostgreSQL should not get a passing run without it.
func (t *testMainTB) Skipf(format string, args ...any) { t.Fatalf(format, args...) }

func (t *testMainTB) Fatal(args ...any) { t.Fatalf("%s", fmt.Sprint(args...)) }

func (t *testMainTB) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	t.runCleanups()
	os.Exit(1)
}

// runCleanups runs the cleanup functions, the last one first. It removes each before running it,
// because one that fails calls Fatalf, and so comes back here.
func (t *testMainTB) runCleanups() {
	for len(t.cleanups) > 0 {
		last := len(t.cleanups) - 1
		cleanup := t.cleanups[last]
		t.cleanups = t.cleanups[:last]
		cleanup()
	}
}
