package faultlog

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachKindOfFailureIsLoggedAndRepeatsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var text strings.Builder
		withoutTime := func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
				return slog.Attr{}
			}
			return a
		}
		log := slog.New(slog.NewTextHandler(&text, &slog.HandlerOptions{ReplaceAttr: withoutTime}))

		var faults Log
		faults.Recovered(log, "back")
		for port := range 11 {
			faults.Failed(log, "down", fmt.Errorf("port:%d", port))
			time.Sleep(time.Second)
		}
		faults.Failed(log, "down", errors.New("other"))
		faults.Recovered(log, "back")
		faults.Recovered(log, "back")
		faults.Failed(log, "down", errors.New("port:99"))

		const want = `msg=down error=port:0
msg=down error=port:10 repeats=9
msg=down error=other
msg=back
msg=down error=port:99
`
		if text.String() != want {
			t.Errorf("logged:\n%swant:\n%s", text.String(), want)
		}
	})
}
