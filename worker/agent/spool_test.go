package agent

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/lib/container"
)

// After any series of writes, a spool returns the same bytes as the end of a plain buffer.
func TestSpoolKeepsTheNewestOutput(t *testing.T) {
	dir := attemptDir(t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 40).Draw(t, "capacity")
		writes := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, 100)).Draw(t, "writes")
		s := dir.newSpool(container.Bytes(capacity), func() {})
		defer s.close()

		var written []byte
		for _, data := range writes {
			_, _ = s.Write(data)
			written = append(written, data...)

			offset := rapid.IntRange(0, len(written)-1).Draw(t, "offset")
			wantOffset := max(offset, len(written)-capacity)
			got := s.readChunk(int64(offset))
			if got.Offset != int64(wantOffset) || !bytes.Equal(got.Data, written[wantOffset:]) {
				t.Fatalf("got %+v, want %v at offset %d", got, written[wantOffset:], wantOffset)
			}
		}
	})
}

func TestSpoolDropsOutputThatItCannotWrite(t *testing.T) {
	s := attemptDir("/no/such/folder").newSpool(container.KiB, func() {})

	if n, err := s.Write([]byte("lost")); n != 4 || err != nil {
		t.Errorf("Write returned %d, %v; want it to succeed", n, err)
	}
	if s.firstError() == nil {
		t.Error("the spool did not record the error")
	}
	if chunk := s.readChunk(0); chunk.End() != 4 {
		t.Errorf("got chunk %+v, want one that ends after the lost output", chunk)
	}
}
