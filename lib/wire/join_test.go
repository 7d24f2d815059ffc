package wire_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/wire"
)

// A join goes unquoted into a script, so it must stay one plain word whatever it holds.
func FuzzJoin(f *testing.F) {
	f.Add(wire.Join{URL: "https://10.0.0.5:9280", Secret: "it's $a secret", Pin: "a+b/c="}.Encode())
	f.Add(" berth1.e30\n")
	f.Fuzz(func(t *testing.T, text string) {
		join, err := wire.ParseJoin(text)
		if err != nil {
			return
		}
		word := join.Encode()
		if again, err := wire.ParseJoin(word); err != nil || again.Encode() != word || join.URL == "" || strings.ContainsAny(word, " \n'\"$`\\;&|=") {
			t.Errorf("%+v is written %s, and read as %+v (%v)", join, word, again, err)
		}
	})
}
