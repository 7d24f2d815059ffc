package document

import (
	"regexp"
	"strings"
	"testing"
)

// Each text is in a form that PyYAML or ruamel.yaml writes, and its twin is what PyYAML reads from it.
// The reader must need no help from the library, which misreads some of them and is slow at all of them.
func TestTextMeansWhatTheSpecificationSays(t *testing.T) {
	tests := []struct{ yaml, json string }{
		{"- 'awk ''\n\n  {print}\n\n  '' in.txt\n\n  '\n", `["awk '\n{print}\n' in.txt\n"]`},
		{"- 'a\n\n  ''\n\n  b'\n", `["a\n'\nb"]`},
		{"- sort a \n  -k 1 \n  -r # why\n", `["sort a -k 1 -r"]`},
		{"c: [sh, -c, ls\n    -l]\ne: {A: a\n    | b}\n", `{"c": ["sh", "-c", "ls -l"], "e": {"A": "a | b"}}`},
		{"- a\n\n  b\n- cut -d\tx\t# why\n", `["a\nb", "cut -d\tx"]`},
		{"{c: [a:$b, c:null]}\n", `{"c": ["a:$b", "c:null"]}`},
		{`- "\xE9\u2603\U0001F600\t\\"`, `["é☃😀\t\\"]`},
		{`- "C:\\users\_\x41"`, `["C:\\users\u00a0A"]`},
		{"- |2+\n\n- |2-\n   a\n  b\n- |+ # why\n  a\n\n- |\n- x\n", `["\n", " a\nb", "a\n\n", "", "x"]`},
		{"- >\n\n  a\n  b\n\n  c\n   d\n  e\n\n- |\n  a", `["\na b\nc\n d\ne\n", "a"]`},
		{"- |2\n  \ta\n   b\n  # c\n", `["\ta\n b\n# c\n"]`},
		{"? k\n: - a\n  - b\n? l\n: v\n", `{"k": ["a", "b"], "l": "v"}`},
		{"c: !!python/tuple\n- ! \"a\"\n", `{"c": ["a"]}`},
		{"---\n!!map {\n  ? !!str \"c\"\n  : !!seq [\n    !!str \"x\",\n  ],\n}\n", `{"c": ["x"]}`},
	}
	lineNumber := regexp.MustCompile(`@[0-9]+`)
	for _, test := range tests {
		twin, err := ParseJSON([]byte(test.json))
		if err != nil {
			t.Fatal(err)
		}
		values, err := ParseYAML([]byte(test.yaml))
		got := lineNumber.ReplaceAllString(describe(values), "")
		want := lineNumber.ReplaceAllString(describe(twin), "")
		if err != nil || got != want {
			t.Errorf("%q:\n got %s, %v\nwant %s", test.yaml, got, err, want)
		}

		const noPieceBytes = 0
		if _, err := newYAMLReader(test.yaml, noPieceBytes).readDocument(); err != nil {
			t.Errorf("%q: %v", test.yaml, err)
		}
	}
}

func TestAnEscapeWithoutItsDigitsIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`"C:\users\ann"`: `line 2: \u in double quotes`,
		`"C:\Users"`:     `line 2: \U in double quotes`,
		`"a\x4"`:         `line 2: \x in double quotes`,
	} {
		_, err := ParseYAML([]byte("- a\n- " + text + "\n"))
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

// The library is given the text up to where the reader stopped, so that must be near the mistake.
func TestTheReaderStopsAtABracketThatIsNeverClosed(t *testing.T) {
	const mistake = "- [a\n"
	r := newYAMLReader(mistake+strings.Repeat("- b\n", 10_000), maxPieceBytes)
	_, err := r.readStream()
	if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || r.stoppedAt > len(mistake) {
		t.Errorf("got %v, after stopping at byte %d", err, r.stoppedAt)
	}
}
