package container

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// indexPlaceholder matches {index} and {index:04}, and captures the width, which is
// from 1 to 19. As in printf, the 0 before the width and a d after it are optional.
var indexPlaceholder = regexp.MustCompile(`\{index(?::0?([1-9]|1[0-9])d?)?\}`)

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
	literals := indexPlaceholder.Split(text, -1)
	var widths []int
	for _, match := range indexPlaceholder.FindAllStringSubmatch(text, -1) {
		width, _ := strconv.Atoi(match[1]) // A missing width gives 0, which means no padding.
		widths = append(widths, width)
	}

	return func(index int) string {
		filled := literals[0]
		for i, width := range widths {
			filled += fmt.Sprintf("%0*d%s", width, index, literals[i+1])
		}
		return filled
	}
}
