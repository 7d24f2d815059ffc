package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 returns the text of a document as UTF-8 with no byte-order mark. It accepts
// UTF-8, and UTF-16 that begins with a byte-order mark, which is what Windows PowerShell
// writes. It refuses damaged text, because a command or a file name with one character
// replaced would still run, and do the wrong thing.
func toUTF8(data []byte) ([]byte, error) {
	// Nearly every document is already in that form, and needs no copy.
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return bytes.TrimPrefix(data, []byte("\ufeff")), nil
	}

	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)

	intact := err == nil && isUTF16Of(data, text)
	if !intact || bytes.IndexByte(text, 0) >= 0 {
		return nil, &Error{Problem: "this is not UTF-8 text; save it as UTF-8"}
	}
	return text, nil
}

// isUTF16Of reports whether data is exactly text, encoded as UTF-16. The decoder has no
// strict mode: it replaces bad bytes with U+FFFD. Encoding the text again is what tells
// such a replacement from a U+FFFD that the document really contains.
func isUTF16Of(data, text []byte) bool {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(text)
		if err == nil && bytes.Equal(encoded, data) {
			return true
		}
	}
	return false
}
