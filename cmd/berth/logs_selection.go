package main

// This file is berth logs for several containers, such as those of a group.

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	// maxFollowed is how many containers are followed at once, because each takes a
	// connection. The others' output is stored, so it is only printed later.
	maxFollowed = 64

	// maxUnfinishedLine is how much of a line is held back while its end has not come.
	maxUnfinishedLine = 64 << 10
)

func (o *logsOptions) runForSelection(ctx context.Context, berth *client.Client, out *output) error {
	if o.attempt != 0 {
		return usageErrorf("--attempt applies only to one container")
	}
	berth = berth.Brief()
	first, err := berth.Containers(ctx, o.selection.filter, api.Paging{Limit: 1})
	if err != nil {
		return err
	}
	if len(first.Containers) == 0 {
		return errors.New("no container matches")
	}

	pages := containerPages(ctx, berth, o.selection.filter, noLimit)
	if out.json {
		return o.printOutputsAsJSON(ctx, berth, out, pages)
	}
	printer := &labelledPrinter{out: out, open: map[container.ID]*labelledOutput{}}
	unfinished, err := o.printStored(ctx, berth, printer, pages)
	if err != nil {
		return err
	}
	return followAll(ctx, berth, printer, unfinished)
}

// printStored prints what each container has written so far. It returns those that are to be followed.
func (o *logsOptions) printStored(
	ctx context.Context, berth *client.Client, printer *labelledPrinter, pages pageSeq[api.Container],
) (unfinished []container.ID, err error) {
	for page, err := range pages {
		if err != nil {
			return nil, err
		}
		for _, c := range page.items {
			willFollow := o.follow && !c.State.Ended()
			if willFollow {
				unfinished = append(unfinished, c.ID)
			}
			if c.Attempts == 0 {
				continue // It has written nothing, so it is not worth a request.
			}

			output := printer.take(c.ID)
			if err := o.readStored(ctx, berth, c.ID, &output.OutputWriter); err != nil {
				return nil, err
			}
			if willFollow {
				printer.open[c.ID] = output
			} else if err := output.finish(); err != nil {
				return nil, err
			}
		}
	}
	return unfinished, nil
}

// followAll prints the rest of some containers' output as it comes, until all of them have ended.
func followAll(ctx context.Context, berth *client.Client, printer *labelledPrinter, ids []container.ID) error {
	followers, groupCtx := errgroup.WithContext(ctx)
	followers.SetLimit(maxFollowed)
	for _, id := range ids {
		if groupCtx.Err() != nil {
			break
		}
		output := printer.take(id)
		followers.Go(func() error {
			err := berth.Follow(groupCtx, id, &output.OutputWriter)
			return errors.Join(err, output.finish())
		})
	}
	if err := followers.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// A containerOutput is one item of the list that --json prints.
type containerOutput struct {
	ID     container.ID `json:"id"`
	Index  int          `json:"index"`
	Output string       `json:"output"`
}

type containerOutputs struct {
	Containers []containerOutput `json:"containers"`
}

// printOutputsAsJSON makes each container a page of its own, so that only one's output is in memory at a time.
func (o *logsOptions) printOutputsAsJSON(
	ctx context.Context, berth *client.Client, out *output, pages pageSeq[api.Container],
) error {
	format := listFormat[containerOutput, containerOutputs]{
		body: func(items []containerOutput, _ string) containerOutputs { return containerOutputs{Containers: items} },
	}
	return format.print(out, func(yield func(listPage[containerOutput], error) bool) {
		for page, err := range pages {
			if err != nil {
				yield(listPage[containerOutput]{}, err)
				return
			}
			for _, c := range page.items {
				var text strings.Builder
				if c.Attempts > 0 || o.follow {
					err = o.read(ctx, berth, c.ID, &api.OutputWriter{Text: &text, Notes: out.stderr})
				}
				item := containerOutput{ID: c.ID, Index: c.Index, Output: text.String()}
				if !yield(listPage[containerOutput]{items: []containerOutput{item}}, err) {
					return
				}
			}
		}
		yield(listPage[containerOutput]{isLast: true}, nil)
	})
}

// A labelledPrinter prints the output of several containers, with an id before each line.
type labelledPrinter struct {
	out  *output
	mu   sync.Mutex                       // keeps the lines of different containers apart
	open map[container.ID]*labelledOutput // those of which more is to be read
}

// take returns a container's output at the position where reading it stopped, and forgets it.
func (p *labelledPrinter) take(id container.ID) *labelledOutput {
	if output, ok := p.open[id]; ok {
		delete(p.open, id)
		return output
	}
	label := id.String() + " | "
	text := &lineLabeller{mu: &p.mu, to: p.out.stdout, label: label}
	notes := &labelledNotes{text: text, notes: &lineLabeller{mu: &p.mu, to: p.out.stderr, label: label}}
	return &labelledOutput{OutputWriter: api.OutputWriter{Text: text, Notes: notes}, text: text}
}

type labelledOutput struct {
	api.OutputWriter
	text *lineLabeller
}

// finish prints the last line, if it has no newline.
func (o *labelledOutput) finish() error { return o.text.endLine() }

// labelledNotes is the writer for berth's notes. A note marks a break in the output, such as
// a new attempt, so the text that follows it must not continue the line that came before.
type labelledNotes struct {
	text  *lineLabeller
	notes *lineLabeller
}

func (n *labelledNotes) Write(note []byte) (int, error) {
	if err := n.text.endLine(); err != nil {
		return 0, err
	}
	if _, err := n.notes.Write(bytes.TrimPrefix(note, []byte("\n"))); err != nil {
		return 0, err
	}
	return len(note), nil
}

// A lineLabeller is a writer that passes on only whole lines, each after a label.
type lineLabeller struct {
	mu         *sync.Mutex
	to         io.Writer
	label      string
	unfinished []byte
}

func (l *lineLabeller) Write(data []byte) (int, error) {
	var text []byte
	for part := range bytes.Lines(data) {
		l.unfinished = append(l.unfinished, part...)
		line, hasEnded := bytes.CutSuffix(l.unfinished, []byte("\n"))
		if hasEnded || len(line) > maxUnfinishedLine {
			text = append(text, l.label...)
			text = append(text, line...)
			text = append(text, '\n')
			l.unfinished = l.unfinished[:0]
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := l.to.Write(text); err != nil {
		return 0, err
	}
	return len(data), nil
}

// endLine passes on the line that is held back, if there is one.
func (l *lineLabeller) endLine() error {
	if len(l.unfinished) == 0 {
		return nil
	}
	_, err := l.Write([]byte("\n"))
	return err
}
