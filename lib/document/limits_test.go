package document_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/document"
)

// aliasBomb returns a few lines of YAML that stand for 10^levels copies of a value. Each line
// has ten aliases of the line before it, between opening and closing.
func aliasBomb(levels int, value, opening, closing string) string {
	text := "a0: &a0 " + value + "\n"
	for i := range levels {
		alias := fmt.Sprintf("*a%d", i)
		aliases := strings.Repeat(alias+", ", 9) + alias
		text += fmt.Sprintf("a%d: &a%[1]d %s%s%s\n", i+1, opening, aliases, closing)
	}
	return text
}

// Refusing a hostile document is no use if the memory has been spent by then.
func TestHostileDocumentsAreRefusedWithLittleMemory(t *testing.T) {
	const many = 1_000_000
	const maxAllocatedBytes = 64 << 20

	tests := map[string]struct{ text, want string }{
		"aliases":           {aliasBomb(30, "x", "[", "]"), "aliases expand this to over 128MB"},
		"aliases of text":   {aliasBomb(4, strings.Repeat("x", 50_000), "[", "]"), "aliases expand"},
		"merges":            {aliasBomb(30, "{k: v}", "{<<: [", "]}"), "aliases expand"},
		"brackets":          {strings.Repeat("[", many), "nested more than 32 deep"},
		"braces":            {"a: " + strings.Repeat("{a: ", many), "nested more than 32 deep"},
		"dashes":            {strings.Repeat("- ", many) + "x", "nested more than 32 deep"},
		"question marks":    {strings.Repeat("? ", many) + "x", "nested more than 32 deep"},
		"JSON":              {strings.Repeat(`{"a":`, many), "nested more than 32 deep"},
		"a very large file": {strings.Repeat("#", 16<<20+1), "over 16MiB of YAML"},
	}
	for name, test := range tests {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decode(test.text)
		runtime.ReadMemStats(&after)

		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %.200v, want %s", name, err, test.want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > maxAllocatedBytes {
			t.Errorf("%s: allocated %d bytes", name, allocated)
		}
	}
}

func TestTheNumberOfValuesIsBounded(t *testing.T) {
	list := func(items int) string { return "[" + strings.Repeat("[],", items-1) + "[]]" }
	tests := []struct{ text, want string }{
		{list(1_000_001), "over 1000000 items"},
		{strings.Repeat(list(1_000_000), 4), "over 4000000 values"},
	}
	for _, test := range tests {
		if _, err := document.ParseJSON([]byte(test.text)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestALongFileWithOrdinaryAliasesIsAccepted(t *testing.T) {
	text := "- &base {name: '[[[', words: [a, b], env: {A: b}}\n" + strings.Repeat("- {<<: *base, count: 2}\n", 3000)
	values, err := document.ParseYAML([]byte(text))
	if err != nil {
		t.Fatal(err)
	}

	var samples []sample
	if err := document.Decode(values[0], &samples); err != nil {
		t.Fatal(err)
	}
	if len(samples) != 3001 || samples[3000].Env["A"] != "b" {
		t.Errorf("got %d items, want 3001 that all have the anchor's env", len(samples))
	}
}
