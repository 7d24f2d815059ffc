package stage

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// patternFiles is what a task leaves in its working folder.
const patternFiles = `a.txt .h.txt proj/b.txt proj/.i.txt proj/deep/c.txt proj/deep/g.fa .cache/d.txt .cache/.j
	s.bam s.cram s.sam r_1.log r_2.log r_3.log a/x/b ab b/y/z.txt d1/f d2/f d3/f q[1].tsv q1.tsv w{x,y} e^ e\`

// A patternCase has the files that an output stores. If nextflow is empty, it is the same as others.
type patternCase struct{ pattern, others, nextflow string }

func patternCases() []patternCase {
	const texts = "a.txt b/y/z.txt proj/b.txt proj/deep/c.txt"
	return []patternCase{
		{"*.txt", "a.txt", ""},
		{"**.txt", texts, ".cache/d.txt " + texts},
		{"**/*.txt", texts, ".cache/d.txt " + texts},
		{"a**b", "a/x/b ab", ""},
		{"proj/**.fa", "proj/deep/g.fa", ""},
		{"{a,b/**}.txt", "a.txt b/y/z.txt", ""},
		{"proj/**", "proj/.i.txt proj/b.txt proj/deep/c.txt proj/deep/g.fa", ""},
		{"proj/.*", "proj/.i.txt", ""},
		{".cache/*", ".cache/d.txt", ".cache/.j .cache/d.txt"},
		{"r_?.log", "r_1.log r_2.log r_3.log", ""},
		{"d?", "d1/f d2/f d3/f", ""},
		{`q\[?\].tsv`, "q[1].tsv", ""},

		// These have no * or ?, and so are sent with no prefix.
		{"s.{bam,cram}", "s.bam s.cram", ""},
		{"r_[12].log", "r_1.log r_2.log", ""},
		{"r_[!1].log", "r_2.log r_3.log", ""},
		{"{d1,d3}/f", "d1/f d3/f", ""},
		{"d[12]", "d1/f d2/f", ""},
		{"{s.bam,proj/deep/g.fa}", "proj/deep/g.fa s.bam", ""},
		{"proj/deep/{c.txt,g.fa}", "proj/deep/c.txt proj/deep/g.fa", ""},
		{`q\[1\].tsv`, "q[1].tsv", ""},
		{"q[1].tsv", "q[1].tsv", "q1.tsv q[1].tsv"},
		{"w{x,y}", "w{x,y}", ""},
		{"e[^^]", `e\`, `e\ e^`},
		{`e[\^]`, "e^", `e\ e^`},
		{"never[", "", ""},
	}
}

// outputFor declares an output in the way that nf-ga4gh does.
func outputFor(pattern, workdir string) container.Output {
	output := container.Output{Path: workdir + "/" + pattern, URL: destination + "/" + pattern, Optional: true}
	if strings.ContainsAny(pattern, "*?") {
		output.PathPrefix = workdir
		output.URL = destination
	}
	return output
}

// destination has brackets and braces, which are plain text in a URL.
const destination = "/data/run[2]{a,b}"

// acceptingTransport stands for a dispatcher that accepts every file.
type acceptingTransport struct{}

func (acceptingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func newPatternArea(t testing.TB, output container.Output, nextflow bool) *Area {
	t.Helper()
	files := &wire.Files{Outputs: []container.Output{output}}
	dispatcher := Dispatcher{
		Client:     func() (*http.Client, string, error) { return &http.Client{Transport: acceptingTransport{}}, "", nil },
		Connection: context.Background,
	}
	area, err := New(filepath.Join(t.TempDir(), "area"), "/nowhere", files, dispatcher)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = area.Close() })
	if nextflow {
		area.SetExecutors([]container.Executor{{Command: []string{"bash", "/work/.command.run"}}})
	}
	return area
}

func treeOf(folder, names string) fstest.MapFS {
	tree := fstest.MapFS{}
	for name := range strings.FieldsSeq(names) {
		name, target, isLink := strings.Cut(name, "->")
		file := &fstest.MapFile{Data: []byte(name), Mode: 0o644}
		if isLink {
			file = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
		tree[path.Join(folder[1:], name)] = file
	}
	return tree
}

// archiveOf stands for a container engine, whose archives begin with the last name of the path.
func archiveOf(tree fstest.MapFS) ArchiveFunc {
	return func(source string) (io.ReadCloser, error) {
		parent, base := path.Split(source[1:])
		part := fstest.MapFS{}
		for name, file := range tree {
			if relative := strings.TrimPrefix(name, parent); strings.HasPrefix(relative+"/", base+"/") {
				part[relative] = file
			}
		}
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		if err := writer.AddFS(part); err != nil {
			return nil, err
		}
		return io.NopCloser(&archive), writer.Close()
	}
}

// storeAndList stores an area's outputs, and returns their names at the destination.
func storeAndList(t *testing.T, area *Area) string {
	t.Helper()
	if err := area.StoreOutputs(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, file := range area.Record().Stored {
		names = append(names, strings.TrimPrefix(file.URL, destination+"/"))
	}
	return strings.Join(names, " ")
}

func checkPattern(t *testing.T, test patternCase, files, workdir string, copiedOut bool) {
	t.Helper()
	for _, nextflow := range []bool{false, true} {
		area := newPatternArea(t, outputFor(test.pattern, workdir), nextflow)

		var err error
		tree := treeOf(workdir, files)
		if copiedOut {
			err = (&View{area: area}).Collect(StoppedContainer{Archive: archiveOf(tree)})
		} else {
			err = os.CopyFS(area.HostPath("/"), tree)
		}
		if err != nil {
			t.Fatal(err)
		}

		want := test.others
		if nextflow && test.nextflow != "" {
			want = test.nextflow
		}
		if got := storeAndList(t, area); got != want {
			t.Errorf("%s in %s (Nextflow: %t, copied out: %t)\n stored %q\n   want %q",
				test.pattern, workdir, nextflow, copiedOut, got, want)
		}
	}
}

func TestPatternsStoreWhatEnginesLookFor(t *testing.T) {
	t.Parallel()
	for _, test := range patternCases() {
		checkPattern(t, test, patternFiles, "/work", false)
		checkPattern(t, test, patternFiles, "/opt/r[1]{x}", true)
	}
}

func TestDoubleStarAloneStoresEachFileOnce(t *testing.T) {
	t.Parallel()
	checkPattern(t, patternCase{"**", ".h a d/b", "a d/b"}, "a .h d/b", "/work", false)
}

func TestPatternsAndLinks(t *testing.T) {
	t.Parallel()
	const files = "run/a.txt latest->run run/loop->."
	for _, test := range []patternCase{
		{"**.txt", "run/a.txt", "latest/a.txt run/a.txt"},
		{"*/a.txt", "latest/a.txt run/a.txt", ""},
		{"{latest,none}/loop/*.txt", "latest/loop/a.txt", ""},
	} {
		checkPattern(t, test, files, "/work", false)
	}
}

func TestRequiredOutputIsNotTakenForAPattern(t *testing.T) {
	t.Parallel()
	output := container.Output{Path: "/work/r[1]", URL: destination + "/r[1]"}
	area := newPatternArea(t, output, false)
	if err := os.CopyFS(area.HostPath("/"), treeOf("/work", "r1")); err != nil {
		t.Fatal(err)
	}
	if err := area.StoreOutputs(t.Context(), false); err == nil {
		t.Error("the output is missing, but there was no error")
	}
}

// Written out, these braces would be 2^100 patterns. A matcher that backtracks would not finish the stars either.
func TestPatternsDoNotTakeExponentialTime(t *testing.T) {
	t.Parallel()
	name := strings.Repeat("a", 100)
	checkPattern(t, patternCase{strings.Repeat("{a,?}", 100), name, ""}, name+" "+name+"b", "/work", false)
	checkPattern(t, patternCase{strings.Repeat("**a", 50) + "b", name + "b", ""}, name+" "+name+"b", "/work", false)
}

// Package doublestar matches as a shell does. Whatever it finds must be a match here, or inside one.
func TestPatternsMatchAllThatAShellDoes(t *testing.T) {
	t.Parallel()
	area := newPatternArea(t, container.Output{}, false)
	tree := treeOf("/w", `a/a/a a/a/.a a/b a/.b/a ab .a/a .a/b/b b/ab/b b/- b/] b/[a] b/a\b ba/b a.b`)
	if err := os.CopyFS(area.HostPath("/"), tree); err != nil {
		t.Fatal(err)
	}
	elements := rapid.SampledFrom(strings.Fields(`a b . / / / * * ** **/ ? [ab] [!a] [^b] [a-b] []a] [a-] [.] \[ \] \b
		{a,b} {,a} {a,b/**} {*,.a} {a/{a,b},b} {.,a}/* {a,b/../a}`))

	// doublestar writes braces out first, and so reads two single stars with a brace between them as **.
	starsAcrossBrace := regexp.MustCompile(`\*(\{,a\}|\{)+\*|\{\*,\.a\}(\{,a\})*\{?\*`)
	// It also lets a name that ends in a slash match a file, which a shell does not.
	endsInSlash := regexp.MustCompile(`/(\{,a\})+$`)

	rapid.Check(t, func(t *rapid.T) {
		text := path.Clean("/w/" + strings.Join(rapid.SliceOfN(elements, 1, 5).Draw(t, "pattern"), ""))
		if !strings.HasPrefix(text, "/w/") || starsAcrossBrace.MatchString(text) || endsInSlash.MatchString(text) {
			return
		}
		got, err := area.glob(t.Context(), container.Output{Path: text, PathPrefix: "/w"})
		if err != nil {
			t.Fatal(err)
		}
		// Unlike os.DirFS, the area reads "." and ".." in a path.
		want, _ := doublestar.Glob(cleaningFS{tree}, text[1:], doublestar.WithNoHidden())
		for _, name := range want {
			name = path.Clean("/" + name)
			holdsName := func(match string) bool { return match == "/" || strings.HasPrefix(name+"/", match+"/") }
			if !slices.ContainsFunc(got, holdsName) {
				t.Fatalf("%s does not match %s; it matches %q", text, name, got)
			}
		}
	})
}

type cleaningFS struct{ tree fs.FS }

func (f cleaningFS) Open(name string) (fs.File, error) { return f.tree.Open(path.Clean(name)) }

// The time for each file should be the same at both sizes.
func BenchmarkPatternSearch(b *testing.B) {
	for _, files := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(files), func(b *testing.B) {
			area := newPatternArea(b, container.Output{}, true)
			for i := range files {
				file, err := area.Create(fmt.Sprintf("/work/d%d/sample_%d.txt", i%100, i))
				if err != nil {
					b.Fatal(err)
				}
				_ = file.Close()
			}
			for b.Loop() {
				matches, err := area.glob(b.Context(), container.Output{Path: "/work/**.{txt,csv}", PathPrefix: "/work"})
				if err != nil || len(matches) != files {
					b.Fatalf("found %d files: %v", len(matches), err)
				}
			}
		})
	}
}
