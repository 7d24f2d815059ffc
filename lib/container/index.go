package container

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// indexField matches {index}, and {index:04} with its width.
var indexField = regexp.MustCompile(`\{index(?::0?([1-9]|1[0-9])d?)?\}`)

// WithIndex fills in each {index} of a text, and pads each {index:04} with zeros to that width.
func WithIndex(text string, index int) string { return Indexed(text)(index) }

// Indexed is [WithIndex] for a text that is filled in many times.
func Indexed(text string) func(index int) string {
	if !strings.Contains(text, "{index") {
		return func(int) string { return text }
	}
	parts := indexField.Split(text, -1)
	var widths []int
	for _, field := range indexField.FindAllStringSubmatch(text, -1) {
		width, _ := strconv.Atoi(field[1]) // with none it is 0
		widths = append(widths, width)
	}
	return func(index int) string {
		filled := parts[0]
		for i, width := range widths {
			filled += fmt.Sprintf("%0*d%s", width, index, parts[i+1])
		}
		return filled
	}
}
