package container

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// paddedPlaceholder matches {index:04} at the start of a text, and captures the width,
// which is from 1 to 19. As in printf, the 0 before the width and a d after it are optional.
var paddedPlaceholder = regexp.MustCompile(`^\{index:0?([1-9]|1[0-9])d?\}`)

// WithIndex replaces each {index} in text with a container's index. A placeholder
// with a width, such as {index:04}, is padded with zeros to that width:
//
//	WithIndex("frame.{index:04}.exr", 7) == "frame.0007.exr"
//
// Anything else in braces is left as it is.
func WithIndex(text string, index int) string { return Indexed(text)(index) }

// Indexed returns a function that does what [WithIndex] does. It parses the text
// only once, so it is faster when the same text is filled in for many containers.
func Indexed(text string) func(index int) string {
	if !strings.Contains(text, "{index") {
		return func(int) string { return text }
	}

	// There is one more literal than there are placeholders, and they alternate.
	var literals []string
	var widths []int
	start := 0
	for at := range len(text) {
		length, width := placeholderAt(text[at:])
		if length > 0 {
			literals = append(literals, text[start:at])
			widths = append(widths, width)
			start = at + length
		}
	}
	literals = append(literals, text[start:])

	return func(index int) string {
		var filled strings.Builder
		filled.WriteString(literals[0])
		for i, width := range widths {
			number := fmt.Sprintf("%0*d", width, index)
			filled.WriteString(number)
			filled.WriteString(literals[i+1])
		}
		return filled.String()
	}
}

// placeholderAt returns the length of the placeholder that text begins with, or 0 if
// there is none. The width is 0 for {index}, which means no padding.
func placeholderAt(text string) (length, width int) {
	if strings.HasPrefix(text, "{index}") {
		return len("{index}"), 0
	}
	if !strings.HasPrefix(text, "{index:") {
		return 0, 0
	}

	// The text may be huge, so the regular expression gets only as much as it could match.
	const maxLength = len("{index:019d}")
	match := paddedPlaceholder.FindStringSubmatch(text[:min(len(text), maxLength)])
	if match == nil {
		return 0, 0
	}
	width, _ = strconv.Atoi(match[1]) // The pattern allows only digits.
	return len(match[0]), width
}
