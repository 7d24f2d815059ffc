package document_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/document"
)

// laughs returns a few lines that stand for 10^levels copies of a value.
func laughs(levels int, value, opening, closing string) string {
	text := "a0: &a0 " + value + "\n"
	for i := range levels {
		text += fmt.Sprintf("a%d: &a%[1]d %s%s*a%d%s\n", i+1, opening, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9), i, closing)
	}
	return text
}

func TestWhatWouldFillMemoryIsRefusedInLittle(t *testing.T) {
	const many, mostAllocated = 1_000_000, 64 << 20
	for name, test := range map[string]struct{ text, want string }{
		"aliases":           {laughs(30, "x", "[", "]"), "aliases expand this to over 128MB"},
		"aliases of text":   {laughs(4, strings.Repeat("x", 50_000), "[", "]"), "aliases expand"},
		"merges":            {laughs(30, "{k: v}", "{<<: [", "]}"), "aliases expand"},
		"brackets":          {strings.Repeat("[", many), "nested more than 32 deep"},
		"braces":            {"a: " + strings.Repeat("{a: ", many), "nested more than 32 deep"},
		"dashes":            {strings.Repeat("- ", many) + "x", "nested more than 32 deep"},
		"question marks":    {strings.Repeat("? ", many) + "x", "nested more than 32 deep"},
		"JSON":              {strings.Repeat(`{"a":`, many), "nested more than 32 deep"},
		"a very large file": {strings.Repeat("#", 16<<20+1), "over 16MiB of YAML"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decode(test.text)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), test.want) || used > mostAllocated {
			t.Errorf("%s: got %.200v, in %d bytes", name, err, used)
		}
	}
}

func TestTheNumberOfValuesIsBounded(t *testing.T) {
	list := func(items int) string { return "[" + strings.Repeat("[],", items-1) + "[]]" }
	for want, text := range map[string]string{"over 1000000 items": list(1_000_001), "over 4000000 values": strings.Repeat(list(1_000_000), 4)} {
		if _, err := document.ParseJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestALongFileWithAliasesIsNoBomb(t *testing.T) {
	values, err := document.ParseYAML([]byte("- &base {name: '[[[', words: [a, b], env: {A: b}}\n" + strings.Repeat("- {<<: *base, count: 2}\n", 3000)))
	var all []sample
	if err != nil || document.Decode(values[0], &all) != nil || len(all) != 3001 || all[3000].Env["A"] != "b" {
		t.Errorf("got %d, %v", len(all), err)
	}
}
