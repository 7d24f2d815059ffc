package explain

import (
	"fmt"
	"strings"
)

// plural returns "1 container" or "2 containers".
func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// shortList names the first maxShown items, and counts the rest: "a, b, 7 more".
func shortList[T any](items []T, maxShown int, separator string, name func(T) string) string {
	var names []string
	for _, item := range items[:min(len(items), maxShown)] {
		names = append(names, name(item))
	}
	if len(items) > maxShown {
		names = append(names, fmt.Sprintf("%d more", len(items)-maxShown))
	}
	return strings.Join(names, separator)
}
