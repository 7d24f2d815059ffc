package workload_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

func (f *fixture) kindOf(r container.Request) model.KindID {
	f.t.Helper()
	span := f.submit(r)[0]
	f.Step.Take()
	kind, _ := f.work.KindOf([]container.ID{span.First})
	return kind
}

// A namer draws the parts of names as engines do.
type namer struct{ *rand.Rand }

func (n namer) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[n.IntN(len(alphabet))]
	}
	return string(text)
}

func (n namer) index() int            { return n.IntN(1 << n.IntN(16)) }
func (n namer) hex(length int) string { return n.text("0123456789abcdef", length) }

func (n namer) uuid() string {
	return fmt.Sprintf("%s-%s-%s-%s-%s", n.hex(8), n.hex(4), n.hex(4), n.hex(4), n.hex(12))
}

// alphanumeric leaves out the rare string of capitals alone, which nothing could tell from a word such as HAPLOTYPECALLER.
func (n namer) alphanumeric() string {
	for {
		text := n.text("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789", 12)
		if strings.TrimFunc(text, unicode.IsUpper) != "" {
			return text
		}
	}
}

func TestTheTasksOfOneStepShareAKindThatNoOtherStepHas(t *testing.T) {
	n := namer{rand.New(rand.NewPCG(1, 0))}
	engines := map[string]func(step string) string{
		"Nextflow with an index": func(step string) string { return fmt.Sprintf("RNASEQ:%s (%d)", step, n.index()) },
		"Nextflow with a tag":    func(step string) string { return fmt.Sprintf("%s (%s (x))", step, n.alphanumeric()) },
		"Nextflow on AWS Batch":  func(step string) string { return fmt.Sprintf("%s_SRR%07d", step, n.index()) },
		"Cromwell":               func(step string) string { return "germline." + step },
		"Snakemake":              func(step string) string { return fmt.Sprintf("snakejob.%s.%d.sh", step, n.index()) },
		"Snakemake on AWS Batch": func(step string) string { return "snakejob-" + step + "-" + n.uuid() },
		"Sprocket":               func(step string) string { return step + "-" + n.alphanumeric() },
		"Sprocket in scatters": func(step string) string {
			return fmt.Sprintf("lib-%s-%d-%d-%s", step, n.index(), n.index(), n.alphanumeric())
		},
		"Pegasus":              func(step string) string { return fmt.Sprintf("%s_ID%07d", step, n.index()) },
		"a script with a hash": func(step string) string { return step + "-" + n.hex(8) },
	}
	steps := []string{
		"align", "BWA_MEM", "BwaMem2", "mDiffFit", "mBgModel", "SamToFastqAndBwaMem", "bam2fq", "step1", "step2",
		"quantization", "segmentation",
	}
	// The engines share one source of random numbers, so a fixed order keeps the test repeatable.
	for _, engine := range slices.Sorted(maps.Keys(engines)) {
		nameOf := engines[engine]
		t.Run(engine, func(t *testing.T) {
			f := newFixture(t)
			stepOf := map[model.KindID]string{}
			for _, step := range steps {
				first := nameOf(step)
				kind := f.kindOf(container.Request{Name: first})
				if other, taken := stepOf[kind]; taken {
					t.Errorf("%q has the kind of the step %s", first, other)
				}
				stepOf[kind] = step

				for range 300 {
					name := nameOf(step)
					if f.kindOf(container.Request{Name: name}) != kind {
						t.Fatalf("%q and %q have different kinds", first, name)
					}
				}
			}
		})
	}
}

func TestWhatDecidesAKind(t *testing.T) {
	type request = container.Request
	named := func(name string) request { return request{Name: name} }
	running := func(image string, command ...string) request { return request{Image: image, Command: command} }
	for name, test := range map[string]struct {
		a, b request
		same bool
	}{
		"a given kind, not the name": {request{Kind: "k", Name: "a"}, request{Kind: "k", Name: "b"}, true},
		"the number in a given kind": {request{Kind: "k-10"}, request{Kind: "k-20"}, false},
		"the owner":                  {request{Kind: "k", Owner: "ann"}, request{Kind: "k", Owner: "bob"}, false},

		"the number in a Nextflow process": {named("FILTER_10 (1)"), named("FILTER_20 (1)"), false},
		"the number in a Snakemake rule":   {named("snakejob.pass_1.7.sh"), named("snakejob.pass_2.7.sh"), false},
		"the number in a Sprocket call":    {named("pass_1-Xk29fQzLm0aB"), named("pass_2-Xk29fQzLm0aB"), false},
		"a last word of twelve letters":    {named("run-quantization"), named("run-segmentation"), false},

		"the image":                   {running("a", "bwa"), running("b", "bwa"), false},
		"the program":                 {running("a", "bwa"), running("a", "sort"), false},
		"not the arguments":           {running("a", "bwa", "1.fq"), running("a", "bwa", "2.fq"), true},
		"not the program's directory": {running("a", "/work/3f/run.sh"), running("a", "/work/c9/run.sh"), true},
		"the image, with no command":  {running("a"), running("b"), false},
		"the image, if the name is only a number": {
			request{Name: "17", Image: "a"}, request{Name: "17", Image: "b"}, false,
		},
		"the first executor": {
			request{Executors: []container.Executor{{Image: "a", Command: []string{"bwa"}}}}, running("a", "bwa"), true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			coretest.Equal(t, "the kinds are the same", f.kindOf(test.a) == f.kindOf(test.b), test.same)
		})
	}
}

func TestTheForecastIsToldOfWorkThatIsQueuedBegunAndEnded(t *testing.T) {
	f := newFixture(t)
	f.submit(container.Request{Count: 2}, container.Request{Hold: true})
	coretest.Equal(t, "queued, without the held one", f.watcher.queued, 2)
	f.change(model.Release, 3)
	coretest.Equal(t, "queued after its release", f.watcher.queued, 3)

	kind, inGroup := f.work.KindOf(queue(1, 2, 3))
	coretest.Equal(t, "containers in the first group", inGroup, 2)
	f.exit(1, 0)
	coretest.Equal(t, "attempts begun", len(f.watcher.began), 1)
	coretest.Equal(t, "the attempt's kind", f.watcher.began[0].Kind, kind)
	coretest.Equal(t, "attempts ended", f.watcher.ended, []container.State{container.Complete})
}
