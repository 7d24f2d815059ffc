// Package mask hides the values of secrets in a stream of output.
package mask

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// replacement stands for a value, or for several that touch or overlap.
const replacement = "***"

// A Writer passes a stream on with each value replaced by "***", however the stream is
// divided into writes. It holds back only an ending that may be the start of a value.
// Its time is linear in the length of the stream. It is not safe for concurrent use.
type Writer struct {
	out      io.Writer
	matchers []matcher

	// held is what has not been passed on yet, and hidden says which of its bytes are part of a value.
	held   []byte
	hidden []bool

	// inValue is set if the last byte that was passed on was hidden.
	inValue bool

	// masked is a buffer that is reused.
	masked []byte
}

// NewWriter returns a Writer that hides some values. Writing to out must never fail.
func NewWriter(out io.Writer, values []string) *Writer {
	w := &Writer{out: out}
	for _, value := range values {
		for _, form := range printedForms(value) {
			w.matchers = append(w.matchers, newMatcher(form))
		}
	}
	return w
}

// printedForms returns the texts that give a value away. When a shell prints a value without
// quotes, as in "echo $KEY", it drops the white space around it and puts one space between its words.
func printedForms(value string) []string {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return nil
	}
	separatesWords := func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' }
	unquoted := strings.Join(strings.FieldsFunc(trimmed, separatesWords), " ")
	return slices.Compact([]string{trimmed, unquoted})
}

// Write never returns an error.
func (w *Writer) Write(data []byte) (int, error) {
	from := len(w.held)
	w.held = append(w.held, data...)
	w.hidden = append(w.hidden, make([]bool, len(data))...)

	undecided := 0
	for i := range w.matchers {
		m := &w.matchers[i]
		m.scan(w.held, from, w.hidden)
		undecided = max(undecided, m.matched)
	}
	w.passOn(len(w.held) - undecided)
	return len(data), nil
}

// Flush passes on what is held back. Call it when the stream has ended.
func (w *Writer) Flush() {
	w.passOn(len(w.held))
	for i := range w.matchers {
		w.matchers[i].matched = 0
	}
}

// passOn writes out the first bytes that are held.
func (w *Writer) passOn(length int) {
	w.masked = w.masked[:0]
	for start := 0; start < length; {
		isHidden := w.hidden[start]
		end := length
		if run := slices.Index(w.hidden[start:length], !isHidden); run >= 0 {
			end = start + run
		}

		if !isHidden {
			w.masked = append(w.masked, w.held[start:end]...)
		} else if !w.inValue {
			w.masked = append(w.masked, replacement...)
		}
		w.inValue = isHidden
		start = end
	}

	w.held = slices.Delete(w.held, 0, length)
	w.hidden = slices.Delete(w.hidden, 0, length)
	if len(w.masked) > 0 {
		_, _ = w.out.Write(w.masked)
	}
}

// A matcher finds one value in a stream, by the method of Knuth, Morris and Pratt. A plain
// search would let a container keep the agent busy, by printing near misses of a long value.
type matcher struct {
	value string

	// fallback[n] is the length of the longest prefix of the value that is also a proper suffix of value[:n].
	fallback []int32

	// matched is how much of the start of the value the stream ends with. It is less than the whole.
	matched int
}

func newMatcher(value string) matcher {
	m := matcher{value: value, fallback: make([]int32, len(value)+1)}
	for n := 1; n < len(value); n++ {
		m.fallback[n+1] = int32(m.advance(int(m.fallback[n]), value[n]))
	}
	return m
}

// advance returns how much of the value is matched after one more byte.
func (m *matcher) advance(matched int, next byte) int {
	for matched > 0 && m.value[matched] != next {
		matched = int(m.fallback[matched])
	}
	if m.value[matched] == next {
		matched++
	}
	return matched
}

// scan reads text[from:], and marks each occurrence in hidden. One may begin before from.
func (m *matcher) scan(text []byte, from int, hidden []bool) {
	markedTo := 0
	for at := from; at < len(text); at++ {
		if m.matched == 0 {
			skipped := bytes.IndexByte(text[at:], m.value[0])
			if skipped < 0 {
				return
			}
			at += skipped
		}

		m.matched = m.advance(m.matched, text[at])
		if m.matched < len(m.value) {
			continue
		}
		for i := max(markedTo, at+1-len(m.value)); i <= at; i++ {
			hidden[i] = true
		}
		markedTo = at + 1
		m.matched = int(m.fallback[m.matched])
	}
}
