package document

import (
	"strings"
	"unicode/utf8"
)

const (
	// endOfText is what a cursor sees after the last character. The text itself has no NUL.
	endOfText = 0

	// noColumn stands for the column of what is outside every collection, such as
	// the end of a document. It is less than any indentation.
	noColumn = -1
)

// A cursor moves through YAML text, in which every line ends with "\n" or the end of the text.
type cursor struct {
	text string
	place
}

// A place is a position in a text.
type place struct {
	offset    int
	line      int
	lineStart int // The offset at which the line begins.
}

func (c *cursor) atEnd() bool { return c.offset >= len(c.text) }

// peek returns the byte that is the given distance ahead.
func (c *cursor) peek(distance int) byte {
	if c.offset+distance >= len(c.text) {
		return endOfText
	}
	return c.text[c.offset+distance]
}

// column counts from 0. It is noColumn at the end of the text and at a document's marker.
func (c *cursor) column() int {
	if c.atEnd() || c.atMarker("---") || c.atMarker("...") {
		return noColumn
	}
	return c.offset - c.lineStart
}

// atMarker reports whether the cursor is at the given marker of a document's start or end.
func (c *cursor) atMarker(marker string) bool {
	if c.offset != c.lineStart || !strings.HasPrefix(c.text[c.offset:], marker) {
		return false
	}
	next := c.peek(len(marker))
	return isSpaceOrEnd(next) || next == '\t' || marker == "..." // The library needs no space after the dots.
}

// atIndicator reports whether the cursor is at a character such as the dash of a list, with a space after it.
func (c *cursor) atIndicator(indicator byte) bool {
	return c.peek(0) == indicator && (isSpaceOrEnd(c.peek(1)) || c.peek(1) == '\t')
}

// atLineEnd reports whether the line has nothing more, or only a comment.
func (c *cursor) atLineEnd() bool {
	next := c.peek(0)
	return next == '\n' || next == '#' || next == endOfText
}

func (c *cursor) restOfLine() string {
	rest, _, _ := strings.Cut(c.text[c.offset:], "\n")
	return rest
}

func (c *cursor) skipSpaces() {
	for c.peek(0) == ' ' {
		c.offset++
	}
}

func (c *cursor) skipSpacesAndTabs() {
	for c.peek(0) == ' ' || c.peek(0) == '\t' {
		c.offset++
	}
}

// nextLine moves to the start of the next line, or to the end of the text.
func (c *cursor) nextLine() {
	if c.peek(0) != '\n' {
		c.offset += len(c.restOfLine())
	}
	if !c.atEnd() {
		c.offset++
		c.line++
		c.lineStart = c.offset
	}
}

// skipBlankLines skips spaces, comments and line breaks.
func (c *cursor) skipBlankLines() {
	c.skipSpaces()
	for c.atLineEnd() && !c.atEnd() {
		c.nextLine()
		c.skipSpaces()
	}
}

// advance moves forward over text that may have line breaks.
func (c *cursor) advance(length int) {
	passed := c.text[c.offset : c.offset+length]
	if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
		c.line += strings.Count(passed, "\n")
		c.lineStart = c.offset + last + 1
	}
	c.offset += length
}

// readName skips the sign of an anchor, an alias or a tag, and reads the name after it.
func (c *cursor) readName() string {
	c.offset++
	start := c.offset
	for isWordByte(c.peek(0)) || (c.offset > start && strings.IndexByte("-./", c.peek(0)) >= 0) {
		c.offset++
	}
	return c.text[start:c.offset]
}

func isSpaceOrEnd(b byte) bool { return b == ' ' || b == '\n' || b == endOfText }

// isWordByte reports whether b is a letter, a digit, an underscore or part of a character outside ASCII.
func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b >= utf8.RuneSelf
}
