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

func readRequest(text string) (r container.Request, err error) {
	values, err := document.ParseJSON([]byte(text))
	if err != nil {
		values, err = document.ParseYAML([]byte(text))
	}
	if err == nil && len(values) > 0 {
		err = document.Decode(values[0], &r)
	}
	return r, err
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestARequestAsPeopleSaveIt(t *testing.T) {
	const clean = "name: é😀\ncommand: [echo, a b]\narch: amd64\ncount: 2\nhold: true\ntimeout: 24h\nresources: {cpus: 0.5, memory: 4GB, disk: 4GiB}\n"
	want := container.Request{Name: "é😀", Command: []string{"echo", "a b"}, Arch: container.AMD64, Count: 2, Hold: true,
		Timeout: container.Duration(24 * time.Hour), Resources: container.Resources{CPUs: 500, Memory: 4e9, Disk: 4 << 30}}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean":             clean,
		"a mark and CRLF":   "\ufeff" + with("\n", "\r\n"),
		"UTF-16":            inUTF16(binary.LittleEndian, with("\n", "\r\n")),
		"big-endian UTF-16": inUTF16(binary.BigEndian, clean),
		"other case":        with("command", "Command", "arch: amd64", "ARCH: AMD64", "true", "Yes", "24h", "24H", "GB", "gb"),
		"short units":       with("4GB", "4G", "4GiB", "4Gi", "24h", "1d"),
		"spaced units":      with("4GB", "4 GB", "4GiB", "4 GiB", "24h", "1 d"),
		"numbers in quotes": with("count: 2", `count: "2"`, "0.5", "'0.5'"),
		"one string":        with("[echo, a b]", `echo "a b"`),
		"one folded string": with("[echo, a b]", ">\n  echo\n  'a b'"),
		"JSON, all at once": inUTF16(binary.LittleEndian,
			`{"Name": "é😀", "command": "echo 'a b'", "arch": "Amd64", "count": "2", "hold": "true", "timeout": "1d", "resources": {"cpus": "0.5", "memory": "4 G", "disk": "4Gi"}}`),
	} {
		if got, err := readRequest(text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %v %s", name, err, cmp.Diff(want, got))
		}
	}
}

func TestACommandInOneString(t *testing.T) {
	for text, want := range map[string][]string{
		`nproc`:                     {"nproc"},
		`sort  --key=2 /in/a.txt`:   {"sort", "--key=2", "/in/a.txt"},
		`sh -c 'echo $A | wc; "b"'`: {"sh", "-c", `echo $A | wc; "b"`},
		`printf "" a"b c"d`:         {"printf", "", "ab cd"},
	} {
		if got, err := readRequest("executors:\n- command: |\n    " + text); err != nil || !cmp.Equal(got.Executors[0].Command, want) {
			t.Errorf("%s: got %+v, %v", text, got.Executors, err)
		}
	}
	for text, cause := range map[string]string{
		`echo $HOME`: `'$'`, `echo "$HOME"`: `'$'`, `a | b`: `'|'`, `ls *.txt`: `'*'`, `A=1 b`: `'='`, "a\n  b": `'\n'`, `echo it's`: "never closed",
	} {
		if _, err := readRequest("command: |\n  " + text); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), `["sh", "-c"`) {
			t.Errorf("%s: got %v, want the cause %s and the fix", text, err, cause)
		}
	}
}
