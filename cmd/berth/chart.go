package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/replay"
)

const (
	chartRows   = 4 // of each panel
	chartMargin = 8
)

// chart draws queue against nodes over one axis of time, each to its own scale.
func chart(samples []replay.Sample, seconds float64) string {
	var waiting, running, nodes []int
	for _, s := range samples {
		waiting, running, nodes = append(waiting, s.Waiting), append(running, s.Running), append(nodes, s.Nodes)
	}
	return panel("waiting", waiting) + panel("running", running) + panel("nodes", nodes) +
		fmt.Sprintf("%*s └%s\n%*s  0%*s\n", chartMargin, "", strings.Repeat("─", len(samples)), chartMargin, "", len(samples)-1, span(seconds))
}

// panel draws a bar for each value. It rounds up, so that only zero is blank.
func panel(name string, values []int) string {
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	full, peak := len(blocks)-1, slices.Max(values)
	labels := [chartRows]string{fmt.Sprint(peak), name}
	var text strings.Builder
	for row, label := range labels {
		bars := make([]rune, len(values))
		for i, value := range values {
			height := (value*chartRows*full + peak - 1) / max(peak, 1)
			bars[i] = blocks[min(max(height-(chartRows-1-row)*full, 0), full)]
		}
		fmt.Fprintf(&text, "%*s │%s\n", chartMargin, label, strings.TrimRight(string(bars), " "))
	}
	return text.String()
}
