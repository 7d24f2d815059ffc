package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

const submitHelp = `Submit the requests in a file, and print the IDs of the new containers. If any
request is invalid, none is submitted. Use - as FILE to read standard input.

The file is JSON, JSON Lines or YAML. It holds one request, a list of requests,
or {"containers": [...]}. Each request becomes a group of containers. Only its
command is required. This request makes a group of ten:

  image: ubuntu:24.04
  command: [sh, -c, 'echo part $BERTH_INDEX']
  resources: {cpus: 2, memory: 4GiB}
  count: 10`

type submitOptions struct {
	wait           bool
	idempotencyKey string
}

func newSubmitCommand() *cobra.Command {
	var options submitOptions
	command := &cobra.Command{
		Use:   "submit FILE",
		Short: "Submit the containers that a file describes",
		Long:  submitHelp,
		Example: examples(
			"berth submit work.yaml --wait",
			`echo '{"command": ["echo", "hello"], "count": 10}' | berth submit -`,
		),
		Args: expectArgs(cobra.ExactArgs(1), "one file of requests"),
		RunE: withClient(options.run),
	}

	flags := command.Flags()
	flags.BoolVar(&options.wait, "wait", false, "wait until all containers have ended; fail unless all complete")
	flags.StringVar(&options.idempotencyKey, "idempotency-key", "",
		"submit only once: a repeat with the same `KEY` just prints the same IDs")
	return command
}

func (o *submitOptions) run(ctx context.Context, berth *client.Client, out *output, args []string) error {
	requests, err := readRequests(args[0])
	if err != nil {
		return err
	}
	submitted, err := berth.SubmitOnce(ctx, o.idempotencyKey, requests...)
	if err != nil {
		return err
	}
	if err := printResult(out, submitted, func() { printSubmitted(out, submitted) }); err != nil {
		return err
	}
	if !o.wait {
		return nil
	}

	// The containers of one submission have consecutive IDs.
	filter := api.Filter{First: submitted.IDs[0], Last: submitted.IDs[len(submitted.IDs)-1]}
	progress := newProgress(out)
	if err := progress.waitFor(ctx, berth, filter); err != nil {
		return err
	}
	return progress.finish()
}

func printSubmitted(out *output, submitted api.Submitted) {
	// There can be a million IDs, so they are printed with one write.
	var ids strings.Builder
	for _, id := range submitted.IDs {
		ids.WriteString(id.String() + "\n")
	}
	out.printf("%s", &ids)

	groups := "group " + submitted.Groups[0].String()
	if count := len(submitted.Groups); count > 1 {
		groups = fmt.Sprintf("groups %s to %s", submitted.Groups[0], submitted.Groups[count-1])
	}
	out.notef("submitted %s as %s", plural(len(submitted.IDs), "container"), groups)
}

// readRequests reads the requests in a file, or in standard input if file is "-".
func readRequests(file string) ([]container.Request, error) {
	var text []byte
	var err error
	if file == "-" {
		file = "standard input"
		text, err = io.ReadAll(os.Stdin)
	} else {
		text, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, err
	}

	requests, err := parseRequests(text, strings.ToLower(filepath.Ext(file)))
	if err != nil {
		return nil, errorInFile(file, err)
	}
	return requests, nil
}

func parseRequests(text []byte, extension string) ([]container.Request, error) {
	documents, err := parseDocuments(text, extension)
	if err != nil {
		return nil, err
	}

	var all []container.Request
	for _, value := range documents {
		requests, err := decodeRequests(value)
		if err != nil {
			return nil, err
		}
		all = append(all, requests...)
	}
	if len(all) == 0 {
		return nil, errors.New(`there is no request in it; write one such as {"command": ["echo", "hello"]}`)
	}
	return all, nil
}

// decodeRequests decodes one document, which is a list of requests, an object
// with such a list under "containers", or a single request.
func decodeRequests(value *document.Value) ([]container.Request, error) {
	switch {
	case value.IsList():
		var requests []container.Request
		err := document.Decode(value, &requests)
		return requests, err
	case value.Has("containers"):
		var submission api.Submission
		err := document.Decode(value, &submission)
		return submission.Containers, err
	default:
		var request container.Request
		err := document.Decode(value, &request)
		return []container.Request{request}, err
	}
}

// parseDocuments parses text as JSON if it can. Otherwise it tries YAML, unless
// the file's extension says that it is JSON.
func parseDocuments(text []byte, extension string) ([]*document.Value, error) {
	documents, jsonErr := document.ParseJSON(text)
	if jsonErr == nil || strings.Contains(extension, "json") {
		return documents, jsonErr
	}

	documents, yamlErr := document.ParseYAML(text)
	if yamlErr == nil {
		return documents, nil
	}

	// The text is neither. The useful error is that of the format that was intended.
	hasYAMLExtension := strings.HasPrefix(extension, ".y")
	if looksLikeJSON(text) && !hasYAMLExtension {
		return nil, jsonErr
	}
	return nil, yamlErr
}

// looksLikeJSON reports whether text starts with an object or a list of objects.
func looksLikeJSON(text []byte) bool {
	const byteOrderMark = "\ufeff"
	rest := bytes.TrimLeft(text, byteOrderMark+" \t\r\n[")
	return bytes.HasPrefix(rest, []byte("{"))
}
