package store

import "testing"

// Every text that is accepted must be the one way to write its cursor.
func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"0", "12-0", "12-345", "1--1", "01-2", "1-2 3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cursor, err := ParseCursor(text)
		if err != nil {
			return
		}
		negative := cursor.Transition < 0 || cursor.Container < 0
		canonical := text == "0" || cursor.String() == text
		if negative || !canonical {
			t.Errorf("%q is read as %s", text, cursor)
		}
	})
}
