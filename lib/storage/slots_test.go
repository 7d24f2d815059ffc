package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/storage"
)

// Every kind of call shares one limit, even through a link, and healthy paths in the same entry of storage.allow go on.
func TestAHungMountHoldsFewThreadsAndDelaysNothingElse(t *testing.T) {
	const limit, callsOfEachKind = 16, 20
	dir, elsewhere := t.TempDir(), t.TempDir()
	mount := realpart.MountHung(t, dir+"/hung")
	must(t, os.WriteFile(elsewhere+"/healthy", []byte("abc"), 0o600))
	must(t, os.Symlink("hung", dir+"/link"))
	must(t, os.Symlink(elsewhere+"/healthy", dir+"/healthy"))
	access := storage.New([]string{dir, dir + "/hung/entry", elsewhere}, "")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var calls sync.WaitGroup
	defer calls.Wait()
	defer mount.Release()

	kinds := []func(storage.Location){
		func(l storage.Location) { _, _ = access.Size(ctx, "ann", l.Path) },
		func(l storage.Location) { _, _ = access.List(ctx, l) },
		func(l storage.Location) { _, _ = access.Exists(ctx, []storage.Location{l}) },
		func(l storage.Location) { _, _, _ = access.ReadVersion(ctx, l) },
		func(l storage.Location) { _ = access.Store(ctx, l, "w", strings.NewReader("x"), storage.Attributes{}) },
	}
	returned := make(chan struct{}, len(kinds)*callsOfEachKind)
	for i := range cap(returned) {
		l := locate(t, access, fmt.Sprintf("%s/%s/%d", dir, []string{"hung", "link"}[i%2], i))
		calls.Go(func() {
			kinds[i%len(kinds)](l)
			returned <- struct{}{}
		})
	}
	realpart.AwaitStuckThreads(t, os.Getpid(), limit)

	must(t, access.Store(t.Context(), locate(t, access, dir+"/new"), "w", strings.NewReader("x"), storage.Attributes{}))
	if size, err := access.Size(t.Context(), "ann", dir+"/healthy"); size != 3 || err != nil {
		t.Errorf("a healthy file has %d bytes (%v)", size, err)
	}

	// All but the calls that are stuck can be given up.
	cancel()
	realpart.Eventually(t, func() error {
		if left := cap(returned) - len(returned); left > limit {
			return fmt.Errorf("%d calls have not returned", left)
		}
		return nil
	})
	if stuck := realpart.StuckThreads(os.Getpid()); stuck != limit {
		t.Errorf("%d threads are stuck, want %d", stuck, limit)
	}
}

func TestSlowSendersHoldUpNobody(t *testing.T) {
	dir := t.TempDir()
	access := storage.New([]string{dir}, "")
	var stores sync.WaitGroup
	defer stores.Wait()

	for i := range 40 {
		content, sender := io.Pipe()
		defer sender.CloseWithError(errors.New("the test has ended"))
		l := locate(t, access, fmt.Sprint(dir, "/", i))
		stores.Go(func() { _ = access.Store(t.Context(), l, "w", content, storage.Attributes{}) })
		_, err := sender.Write([]byte("x")) // This returns once the store has begun.
		must(t, err)
	}
}

func TestAFileThatIsChangedInPlaceIsNotReadOn(t *testing.T) {
	name := t.TempDir() + "/f"
	must(t, os.WriteFile(name, []byte("old"), 0o600))
	must(t, os.Chtimes(name, time.Time{}, time.Unix(1, 0)))
	access := storage.New([]string{name}, "")
	file, _, err := access.ReadVersion(t.Context(), locate(t, access, name))
	must(t, err)
	defer file.Close()

	_, err = file.Read(make([]byte, 1))
	must(t, err)
	must(t, os.WriteFile(name, []byte("new"), 0o600))
	if rest, err := io.ReadAll(file); err == nil || len(rest) > 0 {
		t.Errorf("read %q of the new version, with the error %v", rest, err)
	}
}
