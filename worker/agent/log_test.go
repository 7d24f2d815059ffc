package agent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/wire"
)

func TestTheLogTailKeepsOnlyTheLastWholeLines(t *testing.T) {
	tail := newLogTail()
	for i := range 10_000 {
		fmt.Fprintf(tail, "line %d\n", i)
	}
	fmt.Fprintln(tail, strings.Repeat("x", 2*wire.MaxLog))

	text := tail.take()
	if len(text) > wire.MaxLog || !strings.HasPrefix(text, "line ") || !strings.Contains(text, "line 9999\nxxx") {
		t.Errorf("got %d bytes: %q", len(text), text)
	}
}
