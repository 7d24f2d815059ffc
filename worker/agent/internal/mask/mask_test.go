package mask

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestValuesAreReplaced(t *testing.T) {
	tests := []struct {
		name         string
		values       []string
		writes       []string
		want, atOnce string // atOnce is what has been passed on before the flush.
	}{
		{"in pieces", []string{"hunter2"}, []string{"a hun", "te", "r2 b"}, "a *** b", "a *** b"},
		{"a false start", []string{"hunter2"}, []string{"hunt", "ed"}, "hunted", "hunted"},
		{"an unfinished start", []string{"hunter2"}, []string{"a hunt"}, "a hunt", "a "},
		{"several lines", []string{"one\ntwo\n"}, []string{"one\n", "two\n"}, "***\n", "***\n"},
		{"several lines, without quotes", []string{"one\n\t two\r\n3\n"}, []string{"one two\r 3\n"}, "***\n", "***\n"},
		{"one inside another", []string{"key", "keystone"}, []string{"key", "stone, key."}, "***, ***.", "***, ***."},
		{"only white space", []string{" "}, []string{"a b"}, "a b", "a b"},
	}
	for _, test := range tests {
		var out strings.Builder
		w := NewWriter(&out, test.values)
		for _, text := range test.writes {
			_, _ = w.Write([]byte(text))
		}
		atOnce := out.String()
		w.Flush()
		if atOnce != test.atOnce || out.String() != test.want {
			t.Errorf("%s: got %q and then %q, want %q and then %q", test.name, atOnce, &out, test.atOnce, test.want)
		}
	}
}

// maskWhole is the obvious method, which needs the whole text.
func maskWhole(text string, values []string) string {
	var masked strings.Builder
	hiddenTo := -1
	for i := range len(text) {
		wasHidden := i <= hiddenTo
		for _, value := range values {
			if strings.HasPrefix(text[i:], value) {
				hiddenTo = max(hiddenTo, i+len(value))
			}
		}
		if i >= hiddenTo {
			masked.WriteByte(text[i])
		} else if !wasHidden {
			masked.WriteString(replacement)
		}
	}
	return masked.String()
}

// With so few letters, values often overlap themselves and each other.
func TestItDoesNotMatterHowTheStreamIsDivided(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,6}`), 1, 3).Draw(t, "values")
		writes := rapid.SliceOf(rapid.StringMatching(`[abc]{0,9}`)).Draw(t, "writes")

		var out strings.Builder
		w := NewWriter(&out, values)
		for _, text := range writes {
			_, _ = w.Write([]byte(text))
		}
		w.Flush()
		if want := maskWhole(strings.Join(writes, ""), values); out.String() != want {
			t.Fatalf("got %q, want %q", &out, want)
		}
	})
}
