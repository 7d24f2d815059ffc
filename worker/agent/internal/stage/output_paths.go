package stage

// This file says which paths of the area belong to an output.

import (
	"path"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// outputRoot returns an output's path or, for a pattern, the folder that holds every match.
func (a *Area) outputRoot(output container.Output) string {
	if isPattern(output) {
		return path.Clean(a.compilePattern(output).base)
	}
	return path.Clean(output.Path)
}

// possibleOutputs returns the outputs, and the patterns that they may have been meant as.
func (a *Area) possibleOutputs() []container.Output {
	outputs := slices.Clone(a.files.Outputs)
	for _, output := range a.files.Outputs {
		outputs = append(outputs, a.impliedPatterns(output)...)
	}
	return outputs
}

// matcher returns a function that reports whether a path is part of an output, whose root leads to realRoot.
func (a *Area) matcher(output container.Output, realRoot string) func(name string) bool {
	if !isPattern(output) {
		return func(name string) bool { return isWithin(name, realRoot) }
	}

	compiled := a.compilePattern(output)
	return func(name string) bool {
		// The pattern knows the path as the request wrote it, before links were followed.
		asWritten := path.Join(compiled.base, strings.TrimPrefix(name, realRoot))
		return isWithin(name, realRoot) && compiled.covers(asWritten)
	}
}

// outputMatcher returns a function that reports whether a path that has no links in it is part of any output.
func (v *View) outputMatcher() func(name string) bool {
	a := v.area
	plain := pathSet{}
	var patterns []func(string) bool
	for _, output := range slices.Concat(a.possibleOutputs(), v.linkedOutputs) {
		realRoot, err := a.realPath(a.outputRoot(output))
		if err != nil {
			continue // Storing the output will report this.
		}
		if isPattern(output) {
			patterns = append(patterns, a.matcher(output, realRoot))
		} else {
			plain[realRoot] = true
		}
	}

	return func(name string) bool {
		for _, matches := range patterns {
			if matches(name) {
				return true
			}
		}
		return plain.covers(name)
	}
}
