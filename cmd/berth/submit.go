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

func submitCommand() *cobra.Command {
	var (
		wait bool
		key  string
	)
	command := &cobra.Command{
		Use:   "submit FILE",
		Short: "Submit the requests in a file, all or none",
		Long: "Submit the requests in a file, all or none, and print the ids of their containers. - is standard input.\n" +
			`The file is JSON, JSON Lines or YAML: one request, a list of them, or {"containers": [...]}.`,
		Example: "  berth submit work.yaml --wait\n  echo '{\"command\": [\"echo\", \"hello\"], \"count\": 10}' | berth submit -",
		Args:    cobra.ExactArgs(1),
		RunE: asks(func(ctx context.Context, berth *client.Client, out *output, args []string) error {
			requests, err := readRequests(args[0])
			if err != nil {
				return err
			}
			submitted, err := berth.SubmitOnce(ctx, key, requests...)
			if err != nil {
				return err
			}
			if err := show(out, submitted, func() { printSubmitted(out, submitted) }); err != nil || !wait {
				return err
			}
			progress := newProgress(out)
			if err := progress.follow(ctx, berth, api.Filter{First: submitted.IDs[0], Last: submitted.IDs[len(submitted.IDs)-1]}); err != nil {
				return err
			}
			return progress.verdict()
		}),
	}
	command.Flags().BoolVar(&wait, "wait", false, "show progress until all have ended; fail unless all complete")
	command.Flags().StringVar(&key, "idempotency-key", "", "a `KEY` with which the submission can be repeated without effect")
	return command
}

func printSubmitted(out *output, submitted api.Submitted) {
	var ids strings.Builder
	for _, id := range submitted.IDs {
		ids.WriteString(id.String() + "\n")
	}
	out.printf("%s", &ids)
	groups := "group " + submitted.Groups[0].String()
	if n := len(submitted.Groups); n > 1 {
		groups = fmt.Sprintf("groups %s to %s", submitted.Groups[0], submitted.Groups[n-1])
	}
	out.notef("submitted %s as %s", plural(len(submitted.IDs), "container"), groups)
}

func readRequests(file string) (requests []container.Request, err error) {
	var text []byte
	if file == "-" {
		file = "standard input"
		text, err = io.ReadAll(os.Stdin)
	} else {
		text, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, err
	}
	if requests, err = parseRequests(text, strings.ToLower(filepath.Ext(file))); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return requests, nil
}

func parseRequests(text []byte, extension string) ([]container.Request, error) {
	values, err := parseDocuments(text, extension)
	if err != nil {
		return nil, err
	}
	var requests []container.Request
	for _, v := range values {
		var more api.Submission
		switch {
		case v.IsList():
			err = document.Decode(v, &more.Containers)
		case v.Has("containers"):
			err = document.Decode(v, &more)
		default:
			more.Containers = make([]container.Request, 1)
			err = document.Decode(v, &more.Containers[0])
		}
		if err != nil {
			return nil, err
		}
		requests = append(requests, more.Containers...)
	}
	if len(requests) == 0 {
		return nil, errors.New(`there is no request in it; write one such as {"command": ["echo", "hello"]}`)
	}
	return requests, nil
}

// parseDocuments goes by the content, since YAML may look like JSON, and by the
// extension only to choose which error to give.
func parseDocuments(text []byte, extension string) ([]*document.Value, error) {
	values, notJSON := document.ParseJSON(text)
	if notJSON == nil || strings.Contains(extension, "json") {
		return values, notJSON
	}
	values, notYAML := document.ParseYAML(text)
	opening := bytes.TrimLeft(text, "\ufeff \t\r\n[")
	if notYAML != nil && bytes.HasPrefix(opening, []byte("{")) && !strings.HasPrefix(extension, ".y") {
		return nil, notJSON
	}
	return values, notYAML
}
