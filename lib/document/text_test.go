package document_test

import (
	"strings"
	"testing"
)

// These are the byte-order mark and "name: " in each byte order of UTF-16.
const (
	littleEndianName = "\xff\xfe" + "n\x00a\x00m\x00e\x00:\x00 \x00"
	bigEndianName    = "\xfe\xff" + "\x00n\x00a\x00m\x00e\x00:\x00 "
)

func TestValidTextIsReadExactly(t *testing.T) {
	tests := []struct{ name, text, want string }{
		{"UTF-8", "name: é😀", "é😀"},
		{"UTF-8 with a byte-order mark", "\ufeffname: é😀", "é😀"},
		{"little-endian UTF-16", littleEndianName + "\xe9\x00\x3d\xd8\x00\xde", "é😀"},
		{"big-endian UTF-16", bigEndianName + "\x00\xe9\xd8\x3d\xde\x00", "é😀"},
		{"a real U+FFFD in UTF-8", "name: \ufffd", "\ufffd"},
		{"a real U+FFFD in little-endian UTF-16", littleEndianName + "\xfd\xff", "\ufffd"},
		{"a real U+FFFD in big-endian UTF-16", bigEndianName + "\xff\xfd", "\ufffd"},
	}
	for _, test := range tests {
		if got, err := decode(test.text); err != nil || got.Name != test.want {
			t.Errorf("%s: got %q, %v; want %q", test.name, got.Name, err, test.want)
		}
	}
}

// A decoder would put U+FFFD in place of the bad bytes, and the document would still parse.
func TestDamagedTextIsRefusedAndNotRepaired(t *testing.T) {
	tests := []struct{ name, text string }{
		{"Latin-1", "name: caf\xe9"},
		{"Latin-1 after a UTF-8 byte-order mark", "\ufeffname: caf\xe9"},
		{"a NUL", "name: a\x00"},
		{"UTF-16 with no byte-order mark", littleEndianName[2:] + "a\x00"},
		{"UTF-16 with an odd length", littleEndianName + "a\x00b"},
		{"UTF-16 with half of a surrogate pair", littleEndianName + "\x3d\xd8a\x00"},
		{"UTF-16 with a real U+FFFD and half of a pair", bigEndianName + "\xff\xfd\xde\x00"},
		{"UTF-32", "\xff\xfe\x00\x00a\x00\x00\x00"},
	}
	for _, test := range tests {
		if got, err := decode(test.text); err == nil || !strings.Contains(err.Error(), "not UTF-8 text") {
			t.Errorf("%s: got %q, %v", test.name, got.Name, err)
		}
	}
}
