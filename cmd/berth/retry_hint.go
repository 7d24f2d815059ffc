package main

// This file words the berth retry commands that other commands suggest.

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// maxHintedGroups is how many commands a hint may have, if it needs one for each group.
const maxHintedGroups = 5

// A retryHint works out the command that retries the failures which a [progress] has seen.
type retryHint struct {
	run *api.Filter // what the user selected, unless that was containers by id

	// These keep one more item than can be printed, which is how print knows that there are too many.
	failed []string
	groups []container.GroupID
}

func (h *retryHint) add(c api.Container) {
	if c.State != container.Failed || c.ReplacedBy != 0 {
		return
	}
	if len(h.failed) <= maxFailuresPrinted {
		h.failed = append(h.failed, c.ID.String())
	}
	if len(h.groups) <= maxHintedGroups && !slices.Contains(h.groups, c.Group) {
		h.groups = append(h.groups, c.Group)
	}
}

func (h *retryHint) print(out *output) {
	const lead = "to run the failed containers again: "
	switch {
	case len(h.failed) == 0:
	case h.run != nil:
		out.notef(lead+"%s", retryCommandFor(*h.run))
	case len(h.failed) <= maxFailuresPrinted:
		out.notef(lead+"berth retry %s", strings.Join(h.failed, " "))
	case len(h.groups) <= maxHintedGroups:
		var commands []string
		for _, group := range h.groups {
			commands = append(commands, retryCommandFor(api.Filter{Group: group}))
		}
		out.notef(lead+"%s", strings.Join(commands, "; "))
	default:
		out.notef("berth retry can run the failed containers again; select them by a label, or by group")
	}
}

// retryCommandFor returns the command that retries the failed containers of a run.
func retryCommandFor(run api.Filter) string {
	words := []string{"berth", "retry"}
	if run.Group != 0 {
		words = append(words, run.Group.String())
	}
	if run.Owner != "" {
		words = append(words, "--owner", quoteForShell(run.Owner))
	}
	for _, name := range slices.Sorted(maps.Keys(run.Labels)) {
		words = append(words, "--label", quoteForShell(name+"="+run.Labels[name]))
	}
	return strings.Join(append(words, "--state", "failed"), " ")
}

var plainShellWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func quoteForShell(word string) string {
	if plainShellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
