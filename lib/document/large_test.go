package document_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/lib/document"
)

// readSamples reads YAML in which each document is a list of samples, or one sample.
func readSamples(text string) ([]sample, error) {
	values, err := document.ParseYAML([]byte(text))
	if err != nil {
		return nil, err
	}
	var all []sample
	for _, v := range values {
		samples := make([]sample, 1)
		if v.IsList() {
			err = document.Decode(v, &samples)
		} else {
			err = document.Decode(v, &samples[0])
		}
		if err != nil {
			return nil, err
		}
		all = append(all, samples...)
	}
	return all, nil
}

// The layouts of a file of many samples. Each has filler before and after the part under test.
type layout struct{ opening, filler, closing string }

func blockList() layout { return layout{filler: "- name: filler\n  words: [a, b]\n"} }
func flowList() layout  { return layout{"[\n", " {name: filler, words: [a, b]},\n", "]\n"} }
func documents() layout { return layout{filler: "---\nname: filler\nwords: [a, b]\n"} }

// manyFillers makes a file far too long for the library to be given all of it.
const manyFillers = 3000

func (l layout) around(text string, fillers int) string {
	fill := strings.Repeat(l.filler, fillers)
	return l.opening + fill + text + fill + l.closing
}

func TestAnEntryMeansTheSameInASmallFileAndALargeOne(t *testing.T) {
	tests := []struct {
		layout layout
		text   string
		want   []string
	}{
		{blockList(), "- words: [010, yes, 1e3, 1:30, 'null']\n", []string{"010", "yes", "1e3", "1:30", "null"}},
		{blockList(), "- words:\n  - |\n    a\n\n     b\n  - >-\n    c\n    d\n", []string{"a\n\n b\n", "c d"}},
		{blockList(), "- words:\n  - |+\n    a\n\n  - >\n    b\n\n    c\n", []string{"a\n\n", "b\nc\n"}},
		{blockList(), "- words:\n  - sort\n    in\n  - ls\n    -l\n", []string{"sort in", "ls -l"}},
		{blockList(), `- words: ["\u00e9\t", 'it''s', !!str 1]` + "\r\n", []string{"é\t", "it's", "1"}},
		{blockList(), "- ? words\n  : [&w a, *w]\n", []string{"a", "a"}},
		{blockList(), "- <<: [{words: [a]}, {words: [b]}]\n", []string{"a"}},
		{blockList(), "- words: [\n    a, # why\n    b,\n]\n", []string{"a", "b"}},
		{flowList(), " {words: [ubuntu:24.04, s3://b/k, a:b:c]},\n", []string{"ubuntu:24.04", "s3://b/k", "a:b:c"}},
		{flowList(), " {? words : [&a+b x, *a+b ]},\n", []string{"x", "x"}},
		{documents(), "...\n%YAML 1.2\n---\nwords: [a]\n", []string{"a"}},
		{documents(), "--- !!map\n&k words: [a]\n", []string{"a"}},
	}
	for _, test := range tests {
		for _, fillers := range []int{1, manyFillers} {
			got, err := readSamples(test.layout.around(test.text, fillers))
			if err != nil || len(got) != 2*fillers+1 {
				t.Errorf("%q among %d: got %d samples, %v", test.text, fillers, len(got), err)
			} else if !cmp.Equal(got[fillers].Words, test.want) {
				t.Errorf("%q among %d: got %q, want %q", test.text, fillers, got[fillers].Words, test.want)
			}
		}
	}
}

func TestAMistakeInALargeFileKeepsItsLineAndMessage(t *testing.T) {
	tests := []struct {
		layout layout
		text   string
		line   int // Counted from the start of text.
		want   string
	}{
		{blockList(), "- name: a\n  cuont: 1\n", 2, `[3000].cuont: unknown field; did you mean "count"?`},
		{blockList(), "- name: a\n  name: b\n", 2, `this is not valid YAML: mapping key "name" already defined`},
		{blockList(), "- name: a\n\twords: [b]\n", 2, "this is not valid YAML"},
		{blockList(), "- env:\n\tA: b\n", 2, "this is not valid YAML: it is indented with a tab"},
		{blockList(), "- name: a\n words: [b]\n", 2, "this is not valid YAML: value is not allowed in this context"},
		{blockList(), "- name: 'a\n", 1, "this is not valid YAML: could not find end character of single-quoted text"},
		{blockList(), "- name: `a`\n", 1, "this is not valid YAML: '`' is a reserved character"},
		{blockList(), "- name: *a\n", 1, "*a names no anchor above it"},
		{flowList(), " {name: a} {name: b},\n", 1, "this is not valid YAML: ',' or ']' must be specified"},
		{flowList(), " {words: [a},\n", 1, "this is not valid YAML: ',' or ']' must be specified"},
		{documents(), "---\nname: a: b\n", 2, "this is not valid YAML: mapping value is not allowed in this context"},
	}
	for _, test := range tests {
		before := test.layout.opening + strings.Repeat(test.layout.filler, manyFillers)
		want := fmt.Sprintf("line %d: %s", strings.Count(before, "\n")+test.line, test.want)
		_, err := readSamples(test.layout.around(test.text, manyFillers))
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", test.text, err, want)
		}
	}
}

// Template tools write empty documents, often with a comment in them.
func TestNoDocumentIsLost(t *testing.T) {
	separators := []string{"---\n---\n", "---\n# nothing\n---\n", "---\n\n---\n---\n", "...\n", "...\n---\n"}
	for _, separator := range separators {
		for _, fillers := range []int{0, manyFillers} {
			got, err := readSamples(documents().around("---\ncount:\nname:\n"+separator+"name: second\n", fillers))
			if err != nil || len(got) != 2*fillers+2 || got[fillers+1].Name != "second" {
				t.Errorf("%q among %d: got %d samples, %v", separator, fillers, len(got), err)
			}
		}
	}
}

func TestTheLimitsApplyToLargeYAML(t *testing.T) {
	const overLimit = 1_000_001
	row := "- [" + strings.Repeat("a,", 999) + "]\n"
	tests := []struct{ text, want string }{
		{"words:\n" + strings.Repeat("- a\n", overLimit), "line 2: this has over 1000000 items; split it"},
		{"words: [" + strings.Repeat("a,", overLimit) + "]", "line 1: this has over 1000000 items; split it"},
		{strings.Repeat(row, 4001), "line 4000: there are over 4000000 values; split the document"},
	}
	for _, test := range tests {
		if _, err := document.ParseYAML([]byte(test.text)); err == nil || err.Error() != test.want {
			t.Errorf("%.20q: got %v, want %s", test.text, err, test.want)
		}
	}
}

func TestTheWordsOfACommandCountTowardsTheLimits(t *testing.T) {
	type step struct {
		Command []string            `json:"command" form:"command"`
		Gates   map[string][]string `json:"gates" form:"command"`
	}
	atLimit := strings.Repeat("a ", 1_000_000)
	tests := []struct{ text, want string }{
		{"- command: " + atLimit, "<nil>"},
		{"- command: " + atLimit + "b", "line 1: [0].command: this has over 1000000 items; split it"},
		{"- gates:\n    g: " + atLimit + "''", "line 2: [0].gates.g: this has over 1000000 items; split it"},
		{
			"- &a {command: " + atLimit + "}\n" + strings.Repeat("- *a\n", 4),
			"line 1: [4].command: there are over 4000000 values; split the document",
		},
	}
	for _, test := range tests {
		values, err := document.ParseYAML([]byte(test.text))
		if err != nil {
			t.Fatal(err)
		}
		if err := document.Decode(values[0], new([]step)); fmt.Sprint(err) != test.want {
			t.Errorf("%.20q: got %v, want %s", test.text, err, test.want)
		}
	}
}

func TestAnErrorQuotesOnlyTheEndsOfAHugeText(t *testing.T) {
	huge := strings.Repeat("é", 100_000)
	tests := map[string]string{
		"count: " + huge:                     "is not a number",
		strings.Repeat("x", 100_000) + ": 1": "count, on, inner",
	}
	for text, wantEnd := range tests {
		_, err := decode(text)
		if err == nil || len(err.Error()) > 5000 || !strings.HasSuffix(err.Error(), wantEnd) {
			t.Errorf("got %.200v, want a short message that ends with %q", err, wantEnd)
		}
	}
}
