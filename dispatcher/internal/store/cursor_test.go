package store

import "testing"

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"0", "12-0", "12-345", "1--1", "01-2", "1-2 3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := ParseCursor(text); err == nil && (c.Transition < 0 || c.Container < 0 || text != "0" && c.String() != text) {
			t.Errorf("%q is read as %s", text, c)
		}
	})
}
