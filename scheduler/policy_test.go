package scheduler_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/tools/txtar"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// TestPolicy runs the cases in testdata/policy.txt, whose header describes their format.
func TestPolicy(t *testing.T) { runCases(t, "testdata/policy.txt") }

func runCases(t *testing.T, file string) {
	cases, err := txtar.ParseFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases.Files {
		t.Run(c.Name, func(t *testing.T) {
			given, want, _ := strings.Cut(string(c.Data), "---\n")
			s := parseSnapshot(t, given)
			got := describePlan(s, scheduler.Decide(s))
			if strings.TrimSpace(got) != strings.TrimSpace(want) {
				t.Errorf("got:\n%swant:\n%s", got, want)
			}
		})
	}
}

func emptySnapshot() scheduler.Snapshot {
	return scheduler.Snapshot{
		Now:   time.Unix(1e9, 0),
		Pool:  config.Default().Pool,
		Spare: container.Needs{Resources: container.Resources{CPUs: container.CPU}, Arch: container.AMD64},
		Budget: scheduler.Budget{
			Calls:     1000,
			Instances: 1000,
			Exceeded: func(int, int) container.Reason {
				return container.Reason{Code: container.RateLimited, Message: "no token"}
			},
		},
	}
}

// A line is one line of a case's snapshot, split into words.
type line struct {
	testing.TB
	words []string
}

// option returns the value of the word key=value, or fallback if there is no such word.
func (l line) option(key, fallback string) string {
	for _, word := range l.words {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return fallback
}

func (l line) has(word string) bool { return slices.Contains(l.words, word) }

func (l line) arch() container.Arch { return container.Arch(l.option("arch", "amd64")) }

func (l line) number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		l.Fatal(err)
	}
	return n
}

func (l line) duration(key string) time.Duration {
	d, err := time.ParseDuration(l.option(key, "0s"))
	if err != nil {
		l.Fatal(err)
	}
	return d
}

func (l line) integer(text string) int { return int(l.number(text)) }

func (l line) bytes(text string) container.Bytes {
	var size container.Bytes
	if err := size.UnmarshalText([]byte(text)); err != nil {
		l.Fatal(err)
	}
	return size
}

func (l line) resources(cpus, memory string) container.Resources {
	return container.Resources{
		CPUs:   container.CPUs(l.number(cpus) * float64(container.CPU)),
		Memory: l.bytes(memory),
		Disk:   l.bytes(l.option("disk", "0")),
		GPUs:   l.integer(l.option("gpus", "0")),
	}
}

func parseSnapshot(t testing.TB, text string) scheduler.Snapshot {
	s := emptySnapshot()
	var lastID container.ID
	var future future
	s.Fetched = &locality.Index{}
	s.Fetches = func(container.ID) locality.List { return "" }
	for row := range strings.Lines(text) {
		l := line{TB: t, words: strings.Fields(row)}
		switch l.words[0] {
		case "settings":
			c, err := config.Parse([]byte(strings.TrimPrefix(row, "settings")))
			if err != nil {
				t.Fatal(err)
			}
			s.Pool = c.Pool
			s.Owners = c.Owners
		case "budget":
			s.Budget.Calls = l.integer(l.words[1])
			s.Budget.Instances = l.integer(l.words[2])
		case "type":
			o := parseOffer(l)
			if l.has("same_backoff") {
				o.Bar = s.Offers[len(s.Offers)-1].Bar
			}
			if l.has("cheap_probe") {
				o.Bar.Failed = s.Now // Otherwise its launches would not be probes.
			}
			s.Offers = append(s.Offers, o)
		case "nodes":
			for range l.integer(l.words[1]) {
				s.Nodes = append(s.Nodes, parseNode(l, &s))
				future.readNode(l, &s)
				readNodeInputs(l, &s)
			}
		case "queue":
			c := parseClass(l)
			for range l.integer(l.words[1]) {
				lastID++
				c.Waiting = append(c.Waiting, lastID)
			}
			s.Classes = append(s.Classes, c)
			future.readClass(l, c)
			readClassInputs(l, &s)
		case "forecast":
			s.Forecast = future.readForecast(l, s.Now)
		case "arrived":
			future.readArrivals(l)
		default:
			t.Fatalf("cannot read %q", row)
		}
	}
	return s
}

func parseOffer(l line) scheduler.Offer {
	name := l.words[1]
	cpus := strings.TrimPrefix(name, "c")
	size := l.resources(cpus, fmt.Sprint(4*l.number(cpus), "GiB"))
	o := scheduler.Offer{
		Usable:     size,
		Preference: l.integer(l.option("preference", "0")),
		Offering: cloud.Offering{
			Type:  name,
			Arch:  l.arch(),
			Spot:  l.has("spot"),
			Size:  size,
			Price: l.number(l.option("price", "")),
		},
	}
	if code := l.option("backoff", ""); code != "" {
		o.Bar = &scheduler.Backoff{
			Reason:     container.Reason{Code: container.ReasonCode(code)},
			Allow:      l.integer(l.option("allow", "0")),
			CheapProbe: l.has("cheap_probe"),
			Retest:     l.has("retest"),
		}
	}
	return o
}

func parseClass(l line) scheduler.Class {
	return scheduler.Class{
		Owner:    l.option("owner", ""),
		Priority: l.integer(l.option("priority", "0")),
		Needs: container.Needs{
			Resources: l.resources(l.option("cpus", ""), l.option("memory", "512MiB")),
			Arch:      l.arch(),
			Spot:      l.has("spot") || l.has("spot_only"),
			SpotOnly:  l.has("spot_only"),
			Types:     container.Types(l.option("types", "")),
		},
	}
}

func parseNode(l line, s *scheduler.Snapshot) scheduler.Node {
	o := offerOfType(*s, l.words[3])
	n := scheduler.Node{
		ID:        container.NodeID(len(s.Nodes) + 1),
		Offering:  o.Offering,
		Size:      o.Usable,
		Used:      l.resources(l.option("used", "0"), "0"),
		IdleSince: s.Now.Add(-l.duration("idle")),
		Launched:  s.Now.Add(-l.duration("age")),
	}
	if n.Used.CPUs > 0 {
		n.Containers = 1
	}
	if l.has("booting") {
		n.Phase = scheduler.Coming
		n.Awaited = container.Reason{Code: container.NodeBooting}
	}
	if l.has("leaving") {
		n.Phase = scheduler.Leaving
	}
	return n
}

func offerOfType(s scheduler.Snapshot, name string) scheduler.Offer {
	i := slices.IndexFunc(s.Offers, func(o scheduler.Offer) bool { return o.Type == name })
	return s.Offers[i]
}

// describePlan writes a plan in the format of testdata/policy.txt.
func describePlan(s scheduler.Snapshot, plan scheduler.Plan) string {
	var text strings.Builder
	for class := range s.Classes {
		describeStarts(&text, class, plan.Starts)
	}
	for _, l := range plan.Launches {
		fmt.Fprintf(&text, "launch %d x %s", l.Count, l.Offering.Type)
		if l.ForGrowth {
			fmt.Fprint(&text, " for growth")
		}
		if l.Retest {
			fmt.Fprint(&text, " as a retest")
		}
		if l.UsualPrice > 0 {
			fmt.Fprintf(&text, " instead of %.2f, to avoid %s", l.UsualPrice, l.Avoided.Code)
		}
		fmt.Fprintln(&text)
	}
	for class, waits := range plan.Waits {
		describeWaits(&text, class, waits)
	}
	for _, termination := range plan.Ends {
		if termination.For == "" {
			fmt.Fprintln(&text, "terminate", termination.Node)
		} else {
			fmt.Fprintln(&text, "terminate", termination.Node, "for", termination.For)
		}
	}
	for _, id := range plan.PassedOver {
		fmt.Fprintln(&text, "pass over", id)
	}
	for _, id := range plan.Replacing {
		fmt.Fprintln(&text, "replace", id)
	}
	if plan.Reserved != nil {
		fmt.Fprintln(&text, "reserve", plan.Reserved.Node)
	}
	if len(plan.Ends) > 0 && !plan.Wake.IsZero() {
		fmt.Fprintln(&text, "wake in", plan.Wake.Sub(s.Now))
	}
	return text.String()
}

func describeStarts(text *strings.Builder, class int, starts []scheduler.Start) {
	count := 0
	nodes := map[container.NodeID]bool{}
	for _, start := range starts {
		if start.Class == class {
			count++
			nodes[start.Node] = true
		}
	}
	if count == 0 {
		return
	}

	where := fmt.Sprint(len(nodes), " nodes")
	if len(nodes) == 1 {
		where = slices.Collect(maps.Keys(nodes))[0].String()
	}
	fmt.Fprintf(text, "start %d of class %d on %s\n", count, class+1, where)
}

// describeWaits writes one line for each run of waits that have the same code.
func describeWaits(text *strings.Builder, class int, waits []scheduler.Wait) {
	count := 0
	for i, w := range waits {
		count += w.Count
		lastOfRun := i == len(waits)-1 || waits[i+1].Reason.Code != w.Reason.Code
		if lastOfRun {
			fmt.Fprintf(text, "wait %d of class %d: %s\n", count, class+1, w.Reason.Code)
			count = 0
		}
	}
}
