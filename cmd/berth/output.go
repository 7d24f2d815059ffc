package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
)

// An output is where a command prints. It keeps the first error in printing a result.
type output struct {
	stdout, stderr io.Writer
	json           bool
	err            error
}

func (o *output) printf(format string, args ...any) {
	_, err := fmt.Fprintf(o.stdout, format, args...)
	o.err = cmp.Or(o.err, err)
}

// notef tells the user something that is not part of the result.
func (o *output) notef(format string, args ...any) {
	fmt.Fprintf(o.stderr, "berth: %s\n", plain(fmt.Sprintf(format, args...)))
}

// show prints a result as JSON if that was asked for, and otherwise calls forPeople.
func show[T any](o *output, result T, forPeople func()) error {
	if !o.json {
		forPeople()
		return nil
	}
	encoder := json.NewEncoder(o.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// table prints one row for each item, under a header whose columns are separated by spaces.
func table[T any](o *output, header string, items []T, row func(T) []string) {
	w := tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.ReplaceAll(header, " ", "\t"))
	for _, item := range items {
		cells := row(item)
		for i := range cells {
			cells[i] = cmp.Or(plain(cells[i]), "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	o.err = cmp.Or(o.err, w.Flush())
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// plain escapes what a terminal would act on, so that users' text stays text.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// nameOf is empty for an id that is not set.
func nameOf[T interface {
	comparable
	fmt.Stringer
}](id T) string {
	var none T
	if id == none {
		return ""
	}
	return id.String()
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05.000") }

func age(t time.Time) string { return time.Since(t).Round(time.Second).String() }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// span words a number of seconds, no more exactly than a reader needs.
func span(seconds float64) string {
	const hour = 3600
	switch d := time.Duration(seconds * float64(time.Second)); {
	case seconds >= 100*hour:
		return fmt.Sprintf("%.0fh", seconds/hour)
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	default:
		return d.Round(time.Millisecond).String()
	}
}
