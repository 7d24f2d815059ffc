package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/replay"
)

const (
	// panelRows is the height of each panel of the chart, in lines of text.
	panelRows = 4
	// labelWidth is the number of columns to the left of the vertical axis.
	labelWidth = 8
	// barBlocks has a character for each height that a bar can have within one row.
	barBlocks = " ▁▂▃▄▅▆▇█"
)

// drawChart draws a simulation's waiting containers, running containers and
// nodes as three bar charts. They share one time axis, but each has its own scale.
func drawChart(samples []replay.Sample, durationSeconds float64) string {
	var waiting, running, nodes []int
	for _, sample := range samples {
		waiting = append(waiting, sample.Waiting)
		running = append(running, sample.Running)
		nodes = append(nodes, sample.Nodes)
	}

	var chart strings.Builder
	drawPanel(&chart, "waiting", waiting)
	drawPanel(&chart, "running", running)
	drawPanel(&chart, "nodes", nodes)

	margin := strings.Repeat(" ", labelWidth)
	width := len(samples)
	fmt.Fprintf(&chart, "%s └%s\n", margin, strings.Repeat("─", width))
	fmt.Fprintf(&chart, "%s  0%*s\n", margin, width-1, formatSeconds(durationSeconds))
	return chart.String()
}

// drawPanel draws one bar for each value, scaled so that the largest fills the panel.
func drawPanel(chart *strings.Builder, name string, values []int) {
	blocks := []rune(barBlocks)
	stepsPerRow := len(blocks) - 1
	peak := slices.Max(values)

	// Heights are rounded up, so that only a value of zero has no bar.
	heights := make([]int, len(values))
	for i, value := range values {
		heights[i] = (value*panelRows*stepsPerRow + peak - 1) / max(peak, 1)
	}

	// The top row is labelled with the peak, and the next one with the name.
	labels := [panelRows]string{strconv.Itoa(peak), name}
	for row, label := range labels {
		stepsBelow := (panelRows - 1 - row) * stepsPerRow
		bars := make([]rune, len(heights))
		for i, height := range heights {
			stepsInRow := min(max(height-stepsBelow, 0), stepsPerRow)
			bars[i] = blocks[stepsInRow]
		}
		fmt.Fprintf(chart, "%*s │%s\n", labelWidth, label, strings.TrimRight(string(bars), " "))
	}
}
