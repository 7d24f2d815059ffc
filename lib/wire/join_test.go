package wire_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/wire"
)

// An encoded join is pasted into a shell script without quotes, so it must be one
// plain word whatever it contains.
func FuzzJoin(f *testing.F) {
	const shellSyntax = " \n'\"$`\\;&|="

	f.Add(wire.Join{URL: "https://10.0.0.5:9280", Secret: "it's $a secret", Pin: "a+b/c="}.Encode())
	f.Add(" berth1.e30\n")
	f.Fuzz(func(t *testing.T, text string) {
		join, err := wire.ParseJoin(text)
		if err != nil {
			return
		}
		if join.URL == "" {
			t.Errorf("%q was accepted without a URL", text)
		}

		encoded := join.Encode()
		if strings.ContainsAny(encoded, shellSyntax) {
			t.Errorf("%+v is encoded as %q, which needs quoting", join, encoded)
		}

		parsed, err := wire.ParseJoin(encoded)
		if err != nil || parsed.Encode() != encoded {
			t.Errorf("%+v is encoded as %s, but parsed as %+v (%v)", join, encoded, parsed, err)
		}
	})
}
