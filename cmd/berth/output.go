package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/goccy/go-yaml"
	"golang.org/x/term"
)

const jsonIndent = "  "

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

// write prints part of the command's result, unless an earlier part has failed.
func (o *output) write(text []byte) {
	if o.err == nil {
		_, o.err = o.stdout.Write(text)
	}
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
	encoder.SetIndent("", jsonIndent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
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
