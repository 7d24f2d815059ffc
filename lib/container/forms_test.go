package container_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// readRequest reads a request from JSON or from YAML, as "berth submit" does.
func readRequest(text string) (container.Request, error) {
	var request container.Request
	values, err := document.ParseJSON([]byte(text))
	if err != nil {
		values, err = document.ParseYAML([]byte(text))
	}
	if err != nil || len(values) == 0 {
		return request, err
	}
	err = document.Decode(values[0], &request)
	return request, err
}

// inUTF16 encodes text as UTF-16 with a byte-order mark.
func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestARequestMeansTheSameHoweverItIsWritten(t *testing.T) {
	const clean = `name: é😀
command: [echo, a b]
arch: amd64
count: 2
hold: true
timeout: 24h
resources: {cpus: 0.5, memory: 4GB, disk: 4GiB}
`
	const untidyJSON = `{"Name": "é😀", "command": "echo 'a b'", "arch": "Amd64", "count": "2", "hold": "true", ` +
		`"timeout": "1d", "resources": {"cpus": "0.5", "memory": "4 G", "disk": "4Gi"}}`
	want := container.Request{
		Name:      "é😀",
		Command:   []string{"echo", "a b"},
		Arch:      container.AMD64,
		Count:     2,
		Hold:      true,
		Timeout:   container.Duration(24 * time.Hour),
		Resources: container.Resources{CPUs: 500, Memory: 4e9, Disk: 4 * container.GiB},
	}

	// with returns the clean text with some replacements, given as old, new, old, new...
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	forms := map[string]string{
		"clean":               clean,
		"a BOM and CRLF":      "\ufeff" + with("\n", "\r\n"),
		"UTF-16":              inUTF16(binary.LittleEndian, with("\n", "\r\n")),
		"big-endian UTF-16":   inUTF16(binary.BigEndian, clean),
		"other case":          with("command", "Command", "arch: amd64", "ARCH: AMD64", "true", "Yes"),
		"units in other case": with("24h", "24H", "GB", "gb"),
		"short units":         with("4GB", "4G", "4GiB", "4Gi", "24h", "1d"),
		"spaced units":        with("4GB", "4 GB", "4GiB", "4 GiB", "24h", "1 d"),
		"numbers in quotes":   with("count: 2", `count: "2"`, "0.5", "'0.5'"),
		"one string":          with("[echo, a b]", `echo "a b"`),
		"one folded string":   with("[echo, a b]", ">\n  echo\n  'a b'"),
		"JSON, all at once":   inUTF16(binary.LittleEndian, untidyJSON),
	}
	for name, text := range forms {
		if got, err := readRequest(text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %v %s", name, err, cmp.Diff(want, got))
		}
	}
}

func TestACommandInOneStringIsSplitIntoWords(t *testing.T) {
	tests := map[string][]string{
		`nproc`:                     {"nproc"},
		`sort  --key=2 /in/a.txt`:   {"sort", "--key=2", "/in/a.txt"},
		`sh -c 'echo $A | wc; "b"'`: {"sh", "-c", `echo $A | wc; "b"`},
		`printf "" a"b c"d`:         {"printf", "", "ab cd"},
	}
	for text, want := range tests {
		got, err := readRequest("executors:\n- command: |\n    " + text)
		if err != nil || !cmp.Equal(got.Executors[0].Command, want) {
			t.Errorf("%s: got %+v, %v", text, got.Executors, err)
		}
	}
}

func TestACommandInOneStringIsRefusedIfAShellWouldReadItDifferently(t *testing.T) {
	const fix = `["sh", "-c"`
	tests := []struct{ text, cause string }{
		{`echo $HOME`, `'$'`},
		{`echo "$HOME"`, `'$'`},
		{`a | b`, `'|'`},
		{`ls *.txt`, `'*'`},
		{`A=1 b`, `'='`},
		{"a\n  b", `'\n'`},
		{`echo it's`, "never closed"},
	}
	for _, test := range tests {
		_, err := readRequest("command: |\n  " + test.text)
		if err == nil || !strings.Contains(err.Error(), test.cause) || !strings.Contains(err.Error(), fix) {
			t.Errorf("%s: got %v, want the cause %s and the fix", test.text, err, test.cause)
		}
	}
}
