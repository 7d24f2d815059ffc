package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/goccy/go-yaml"
	"golang.org/x/term"
)

// An output is where a command prints. Results go to stdout and everything
// else goes to stderr, so that a script can read the result alone.
type output struct {
	stdout io.Writer
	stderr io.Writer
	// json is true if the user asked for results as JSON.
	json bool
	// err is the first error in writing to stdout. [withOutput] reports it when
	// the command returns, so that commands need not check every write.
	err error
}

// printf prints part of the command's result.
func (o *output) printf(format string, args ...any) {
	_, err := fmt.Fprintf(o.stdout, format, args...)
	o.recordError(err)
}

// notef prints one line that is not part of the result, such as progress.
func (o *output) notef(format string, args ...any) {
	fmt.Fprintf(o.stderr, "berth: %s\n", printable(fmt.Sprintf(format, args...)))
}

func (o *output) recordError(err error) {
	if o.err == nil {
		o.err = err
	}
}

// printResult prints result as JSON if the user asked for that, and otherwise calls printText.
func printResult[T any](out *output, result T, printText func()) error {
	if out.json {
		return printJSON(out, result)
	}
	printText()
	return nil
}

func printJSON[T any](out *output, result T) error {
	encoder := json.NewEncoder(out.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// printTable prints a row for each item, in aligned columns. The header is the
// names of the columns, separated by spaces. An empty cell is printed as "-",
// so that tools such as awk count the columns correctly.
func printTable[T any](out *output, header string, items []T, row func(T) []string) {
	const padding = 2
	writer := tabwriter.NewWriter(out.stdout, 0, 0, padding, ' ', 0)

	fmt.Fprintln(writer, strings.ReplaceAll(header, " ", "\t"))
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(writer, strings.Join(cells, "\t"))
	}
	out.recordError(writer.Flush())
}

// marshalYAML encodes value by way of JSON, so that the YAML has the same
// field names and the same forms of values.
func marshalYAML[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(text)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
