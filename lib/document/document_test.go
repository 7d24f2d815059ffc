package document_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/lib/document"
)

// A sample has one field of each kind that Decode supports.
type sample struct {
	Name  string            `json:"name"`
	Words []string          `json:"words"`
	Env   map[string]string `json:"env"`
	Count int               `json:"count" check:"positive"`
	On    *bool             `json:"on"`
	Inner struct {
		Price float64 `json:"price"`
	} `json:"inner"`
}

// decode reads text as JSON if it begins with a brace, and otherwise as YAML. The sample's
// Name has a default, which shows whether Decode keeps what the text leaves out.
func decode(text string) (sample, error) {
	parse := document.ParseYAML
	if strings.HasPrefix(text, "{") {
		parse = document.ParseJSON
	}

	s := sample{Name: "kept"}
	values, err := parse([]byte(text))
	if err != nil {
		return s, err
	}
	err = document.Decode(values[0], &s)
	return s, err
}

// The YAML parser splits such words in a list that is inside braces, and ParseYAML joins them again.
func TestAColonWithinAWordIsPartOfIt(t *testing.T) {
	want := []string{"ubuntu:24.04", "http://127.0.0.1:80/a", "a:b:c"}
	got, err := decode("--- {words: [" + strings.Join(want, ", ") + "]}")
	if err != nil || !cmp.Equal(got.Words, want) {
		t.Errorf("got %q, %v", got.Words, err)
	}

	realPairs := []string{"--- {words: [a: b]}", "words:\n- a: b", "words:\n- a:\n    b", `--- {words: ["a":b]}`}
	for _, text := range realPairs {
		if got, err := decode(text); err == nil {
			t.Errorf("%s gave %q, want an error", text, got.Words)
		}
	}
}

func TestFormsThatMeanTheSame(t *testing.T) {
	want := sample{
		Name:  "kept",
		Words: []string{"010", "true", "1e3"},
		Env:   map[string]string{"V": "1.10"},
		Count: 2,
		On:    new(true),
	}
	forms := map[string]string{
		"JSON":              `{"words": ["010", true, 1e3], "env": {"V": 1.10}, "count": 2, "on": true, "name": null}`,
		"numbers in quotes": `{"words": ["010", "true", "1e3"], "env": {"V": "1.10"}, "count": "2", "on": "true"}`,
		"YAML":              "words: [010, true, 1e3]\nenv: {V: 1.10}\ncount: 2.0\non: true\nname:\n",
		"from Windows":      "\ufeffWords: [010, true, 1e3]\r\nENV:\r\n  V: 1.10\r\nCount: 2\r\nOn: True\r\n",
		"anchors": "---\n# a comment\n<<: &base {count: 1, on: true}\ncount: 2\n" +
			"words: [!!str 010, true, 1e3]\nenv: {<<: [{V: 1.10}]}\n",
	}
	for name, text := range forms {
		if got, err := decode(text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheLineTheFieldAndTheFix(t *testing.T) {
	tests := []struct{ text, want string }{
		// Keys.
		{"name: a\ncuont: 1", `line 2: cuont: unknown field; did you mean "count"?`},
		{"{\n\"inner\": {\n\"prize\": 1}}", `line 3: inner.prize: unknown field; did you mean "price"?`},
		{"price: 1", `line 1: price: unknown field; did you mean to put it under "inner"?`},
		{"zzzzzzzzzz: 1", `line 1: zzzzzzzzzz: unknown field; the known ones are name, words, env, count, on, inner`},
		{`{"count": 1, "Count": 2}`, `line 1: Count: given twice; keep one`},
		{`{"env": {"A": "1", "A": "2"}}`, `line 1: env.A: given twice; keep one`},

		// Values.
		{"count: 0", `line 1: count: must be more than 0; leave it out for the default`},
		{"count: 1.5", `line 1: count: "1.5" is not a whole number`},
		{"count: 1e12", `line 1: count: "1e12" is out of range; it must be between -2147483647 and 2147483647`},
		{"inner: {price: NaN}", `line 1: inner.price: "NaN" is not a number`},
		{"on: maybe", `line 1: on: "maybe" is neither true nor false`},
		{
			"words: echo hi",
			`line 1: words: expected a list, not a single value; put it in brackets, with commas between its items`,
		},
		{"words: [ls, ~]", `line 1: words[1]: this item has no value; remove it, or put it in quotes if it is text`},
		{"words: [[a]]", `line 1: words[0]: expected a single value, not a list`},

		// Syntax.
		{
			"name: a\nenv: {A:\u00a0b}",
			`line 2: a no-break space follows a colon; type a plain space there, or write \u00a0 within double quotes`,
		},
		{"env:\n\tA: b", `line 2: this is not valid YAML: it is indented with a tab; use spaces`},
		{"```yaml\nname: a\n```", "line 1: this is not valid YAML: '`' is a reserved character"},
		{"name: *star", `line 1: *star names no anchor above it; put it in quotes if it is text`},
		{"{\"name\":\n\"a\"", `line 2: this is not valid JSON: it ends too soon`},
		{"\xff\xfe\x00\xd8", `this is not UTF-8 text; save it as UTF-8`},
		{`{"a":` + strings.Repeat("[", 1000), `line 1: this is nested more than 32 deep`},
	}
	for _, test := range tests {
		if _, err := decode(test.text); err == nil || err.Error() != test.want {
			t.Errorf("%.40q:\n got %v\nwant %s", test.text, err, test.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"words": ["a"], "env": {"b": 1}}`)
	f.Add("<<: &a {count: 1}\nenv: *a\nname: |\n  text\n")
	f.Fuzz(func(t *testing.T, text string) {
		fromYAML, _ := document.ParseYAML([]byte(text))
		fromJSON, _ := document.ParseJSON([]byte(text))
		for _, v := range append(fromYAML, fromJSON...) {
			var s sample
			if err := document.Decode(v, &s); err == nil && s.Count < 0 {
				t.Errorf("a count of %d was accepted", s.Count)
			}
		}
	})
}
