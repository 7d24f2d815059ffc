package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
)

// The formats of a usage report.
const (
	formatTable = "table"
	formatJSON  = "json"
	formatCSV   = "csv"
)

type usageReport struct {
	since, until time.Time
	by, format   string
	csv          bool
}

func usageCommand() *cobra.Command {
	var r usageReport
	command := &cobra.Command{
		Use:   "usage",
		Short: "Report cost and CPU time, by owner or label",
		Long: "Report what the nodes cost, and the CPU time that was reserved, by owner or label.\n" +
			"Booting, idle time and lost attempts have lines of their own.",
		Example: "  berth usage\n  berth usage --since '7d ago' --by label:project\n  berth usage --since 2026-01-01 --until 2026-02-01 --csv",
		Args:    cobra.NoArgs,
		RunE:    asks(r.run),
	}
	flags := command.Flags()
	flags.Var(timeFlag(&r.since), "since", "from this moment: a date, a timestamp, or such as '7d ago' (default: 30 days back)")
	flags.Var(timeFlag(&r.until), "until", "up to this moment (default: now)")
	flags.StringVar(&r.by, "by", "owner", "`WHAT` to split the work by: owner, or label:KEY")
	flags.Var(wordFlag(&r.format, "FORMAT"), "format", "table, json or csv")
	flags.BoolVar(&r.csv, "csv", false, "print CSV")
	return command
}

func (r *usageReport) run(ctx context.Context, berth *client.Client, out *output, _ []string) error {
	if err := r.check(out.json); err != nil {
		return err
	}
	usage, err := berth.Usage(ctx, r.since, r.until, r.by)
	if err != nil {
		return err
	}
	if r.csv || r.format == formatCSV {
		return csv.NewWriter(out.stdout).WriteAll(usageRecords(usage))
	}
	out.json = out.json || r.format == formatJSON
	return show(out, usage, func() { printUsage(out, usage) })
}

func (r *usageReport) check(asJSON bool) error {
	key, byLabel := strings.CutPrefix(r.by, "label:")
	switch {
	case !slices.Contains([]string{"", formatTable, formatJSON, formatCSV}, r.format):
		return usageErrorf("--format is table, json or csv, not %q", r.format)
	case asJSON && (r.csv || cmp.Or(r.format, formatJSON) != formatJSON), r.csv && cmp.Or(r.format, formatCSV) != formatCSV:
		return usageErrorf("ask for one format")
	case r.by != "owner" && (!byLabel || key == ""):
		return usageErrorf("--by is owner or label:KEY, not %q", r.by)
	case !r.until.IsZero() && !r.until.After(r.since):
		return usageErrorf("--since must be before --until")
	}
	return nil
}

func printUsage(out *output, usage api.Usage) {
	out.printf("From %s to %s, by %s:\n\n", usage.Since.Local().Format(time.DateTime), usage.Until.Local().Format(time.DateTime), plain(usage.By))
	lines := slices.Concat(usage.Lines, []api.UsageLine{{Kind: "total", Amount: usage.Total}})
	table(out, "KIND NAME CPU_HOURS COST SHARE", lines, func(line api.UsageLine) []string {
		var share string
		if usage.Total.Cost > 0 {
			share = fmt.Sprintf("%.1f%%", 100*line.Cost/usage.Total.Cost)
		}
		return []string{string(line.Kind), line.Name, fmt.Sprintf("%.3f", line.CPUSeconds/time.Hour.Seconds()), fmt.Sprintf("%.4f", line.Cost), share}
	})
}

// usageRecords has no total, so that a column can be summed.
func usageRecords(usage api.Usage) [][]string {
	number := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	records := [][]string{{"kind", "name", "cpu_seconds", "cost"}}
	for _, line := range usage.Lines {
		records = append(records, []string{string(line.Kind), textCell(line.Name), number(line.CPUSeconds), number(line.Cost)})
	}
	return records
}

// textCell puts an apostrophe before what a spreadsheet would take for a formula.
func textCell(text string) string {
	if text = plain(text); strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
