package stage

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/worker/agent/internal/glob"
)

// A pattern is the compiled path of an output that has a path prefix.
type pattern struct {
	// base is the folder that holds every match, and start is what remains to be matched in it.
	base  string
	start glob.Folder

	// byNextflow is set if the pattern must match all that Nextflow will look for.
	byNextflow bool
}

func (a *Area) compilePattern(output container.Output) pattern {
	text := storage.Pattern(output)
	base, rest := splitPattern(text)

	// Nextflow takes hidden files at every level if the pattern, within its working folder, begins with a dot.
	belowPrefix := strings.TrimPrefix(strings.TrimPrefix(output.Path, output.PathPrefix), "/")
	beginsWithDot := strings.HasPrefix(belowPrefix, ".") && !strings.HasPrefix(belowPrefix, "./")
	options := glob.Options{Java: a.isNextflow, MatchHidden: a.isNextflow && beginsWithDot}

	return pattern{base: base, start: glob.Compile(rest, options), byNextflow: a.isNextflow}
}

// splitPattern splits an absolute pattern into the folders that it names exactly, and the rest.
func splitPattern(text string) (base, rest string) {
	base, rest = doublestar.SplitPattern(text)

	// A backslash that is still in base may be an escape or a part of a name. Only the matcher
	// can try both, so folders move from base to rest until base has none.
	for strings.Contains(base, `\`) {
		exact, _ := path.Split(strings.TrimSuffix(text[:len(text)-len(rest)], "/"))
		base, _ = doublestar.SplitPattern(exact)
		rest = text[len(exact):]
	}
	return base, rest
}

// patternBase returns the folder that contains every possible match: the part of
// the pattern before its first wildcard.
func patternBase(text string) string {
	base, _ := splitPattern(text)
	return base
}

// covers reports whether a clean absolute path is a match, or is inside one.
func (p pattern) covers(name string) bool {
	if name == p.base {
		return p.start.MatchesItself()
	}
	below, isBelow := strings.CutPrefix(name, strings.TrimSuffix(p.base, "/")+"/")
	return isBelow && p.start.Covers(below)
}

// impliedPatterns returns the patterns that an output with no path prefix may have been meant as.
//
// Nextflow gives a prefix only with * or ?. It sends /work/s.{bam,cram} like a plain file, with
// the same text at the end of the URL, and then looks for the matches in that URL's folder.
// Such a path can also be a file's real name. So for other clients it is a pattern only if
// there is no such file, and never for a required output, whose absence must be reported.
func (a *Area) impliedPatterns(output container.Output) []container.Output {
	const special = `[{\`
	if isPattern(output) || !output.Optional || !strings.ContainsAny(output.Path, special) {
		return nil
	}
	if !a.isNextflow && a.exists(output.Path) {
		return nil
	}

	// Brackets in the name of a folder may be plain text too, so each name that has
	// some is tried as the start of the pattern. The root is never searched.
	var patterns []container.Output
	folder := path.Clean(output.Path)
	folderURL := output.URL
	for path.Dir(folder) != "/" {
		name := path.Base(folder)
		parentURL, endsWithName := cutLastName(folderURL, name)
		isURLOfFolder := folderURL == output.URL && strings.HasSuffix(output.URL, "/")
		if !endsWithName && !isURLOfFolder {
			break
		}
		folder = path.Dir(folder)
		folderURL = parentURL

		implied := container.Output{Path: path.Clean(output.Path), PathPrefix: folder, URL: folderURL, Optional: true}
		isValid := !strings.Contains(folder, `\`) && doublestar.ValidatePattern(storage.Pattern(implied))
		if isValid && strings.ContainsAny(name, special) {
			patterns = append(patterns, implied)
		}
	}
	return patterns
}

// cutLastName returns a URL without its last name and true, if that is the given name.
// Otherwise it returns the URL without any final slash.
func cutLastName(location, name string) (string, bool) {
	location = strings.TrimSuffix(location, "/")
	parent, last := path.Split(location)
	unescaped, _ := url.PathUnescape(last)
	if last != name && unescaped != name {
		return location, false
	}
	return strings.TrimSuffix(parent, "/"), true
}

// glob returns the container paths that match a pattern. It does not look inside a
// folder that matches, because that is stored whole.
func (a *Area) glob(ctx context.Context, output container.Output) ([]string, error) {
	return a.globFetching(ctx, output, func(string) {})
}

// globFetching is like glob, but calls fetch for each path that it would search and that leads nowhere.
// fetch may add to the area what a link on that path leads to.
func (a *Area) globFetching(ctx context.Context, output container.Output, fetch func(name string)) ([]string, error) {
	s := patternSearch{area: a, pattern: a.compilePattern(output), fetch: fetch}

	// Nextflow's "**" means the task's files, and not the working folder with Nextflow's own files in it.
	s.skipBase = s.byNextflow && s.base == path.Clean(output.PathPrefix)

	s.search(ctx, s.base, s.start, nil)
	return s.matches, s.errs.err
}

// A patternSearch walks the folders in which a pattern can match. It carries on after an error.
type patternSearch struct {
	pattern
	area  *Area
	fetch func(name string)

	// skipBase is set if the base folder is never a match itself.
	skipBase bool

	matches []string
	errs    firstError
}

// search finds the matches in one folder. parents holds the folders that the search is already inside.
func (s *patternSearch) search(ctx context.Context, folder string, state glob.Folder, parents []fs.FileInfo) {
	if !state.CanMatch() || ctx.Err() != nil {
		return
	}
	info := s.statFolder(folder)
	if info == nil {
		return
	}
	isSkippedBase := s.skipBase && len(parents) == 0
	if state.MatchesItself() && !isSkippedBase {
		s.matches = append(s.matches, folder)
		return
	}

	entries, err := s.area.readDir(folder)
	s.errs.add(err)
	parents = append(parents, info)
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		switch {
		case state.Matches(entry.Name()):
			s.matches = append(s.matches, name)
		case entry.IsDir():
			s.search(ctx, name, state.Enter(entry.Name()), parents)
		case entry.Type() == fs.ModeSymlink:
			s.searchLink(ctx, name, state, parents)
		}
	}

	// The listing has no "..", which the pattern may name.
	s.search(ctx, path.Dir(folder), state.Leave(), parents)
}

// searchLink follows a link, which is in the folder that has the given state. As in
// a shell, ** does not follow links. Nextflow's does, unless that makes a loop.
func (s *patternSearch) searchLink(ctx context.Context, link string, state glob.Folder, parents []fs.FileInfo) {
	entered := state.EnterLink(path.Base(link))
	if s.byNextflow {
		target, err := s.area.stat(link)
		isTarget := func(parent fs.FileInfo) bool { return os.SameFile(parent, target) }
		if err == nil && !slices.ContainsFunc(parents, isTarget) {
			entered = state.Enter(path.Base(link))
		}
	}
	s.search(ctx, link, entered, parents)
}

// statFolder describes the folder that a path leads to. It returns nil if the path leads to anything else.
func (s *patternSearch) statFolder(name string) fs.FileInfo {
	info, err := s.area.stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		s.fetch(name)
		info, err = s.area.stat(name)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		s.errs.add(err)
	}
	if err != nil || !info.IsDir() {
		return nil
	}
	return info
}
