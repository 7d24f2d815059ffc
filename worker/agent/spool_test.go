package agent

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/lib/container"
)

func TestASpoolKeepsTheEnd(t *testing.T) {
	dir := attemptDir(t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 40).Draw(t, "capacity")
		s := dir.newSpool(container.Bytes(capacity), func() {})
		defer s.close()
		var all []byte
		for _, data := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, 100)).Draw(t, "writes") {
			_, _ = s.Write(data)
			all = append(all, data...)
			from := rapid.IntRange(0, len(all)-1).Draw(t, "from")
			start := max(from, len(all)-capacity)
			if got := s.chunk(int64(from)); got.Offset != int64(start) || !bytes.Equal(got.Data, all[start:]) {
				t.Fatalf("got %+v, want %v from %d", got, all[start:], start)
			}
		}
	})
}

func TestASpoolThatCannotWriteDropsOutputAndGoesOn(t *testing.T) {
	s := attemptDir("/no/such/folder").newSpool(container.KiB, func() {})
	if n, err := s.Write([]byte("lost")); n != 4 || err != nil || s.failure() == nil || s.chunk(0).End() != 4 {
		t.Errorf("wrote %d, %v; failure %v; chunk %+v", n, err, s.failure(), s.chunk(0))
	}
}
