package scheduler_test

import (
	"cmp"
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
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

func TestPolicy(t *testing.T) {
	cases, err := txtar.ParseFile("testdata/policy.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases.Files {
		t.Run(c.Name, func(t *testing.T) {
			given, want, _ := strings.Cut(string(c.Data), "---\n")
			s := parseSnapshot(t, given)
			if got := describe(s, scheduler.Decide(s)); got != want {
				t.Errorf("got:\n%swant:\n%s", got, want)
			}
		})
	}
}

func emptySnapshot() scheduler.Snapshot {
	return scheduler.Snapshot{Now: time.Unix(1e9, 0), Pool: config.Default().Pool,
		Spare: container.Needs{Resources: container.Resources{CPUs: container.CPU}, Arch: container.AMD64},
		Budget: scheduler.Budget{Calls: 1000, Instances: 1000, Exceeded: func(int, int) container.Reason {
			return container.Reason{Code: container.RateLimited, Message: "no token"}
		}}}
}

// A line is the words of one line of a case, among which are options: key=value, or key alone.
type line struct {
	*testing.T
	words []string
}

func (l line) option(key, otherwise string) string {
	for _, word := range l.words {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return otherwise
}

func (l line) number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		l.Fatal(err)
	}
	return n
}

func (l line) resources(cpus, memory string) container.Resources {
	r := container.Resources{CPUs: container.CPUs(l.number(cpus) * 1000), GPUs: int(l.number(l.option("gpus", "0")))}
	if err := cmp.Or(r.Memory.UnmarshalText([]byte(memory)), r.Disk.UnmarshalText([]byte(l.option("disk", "0")))); err != nil {
		l.Fatal(err)
	}
	return r
}

func parseSnapshot(t *testing.T, text string) scheduler.Snapshot {
	s, arrived := emptySnapshot(), container.ID(0)
	for row := range strings.Lines(text) {
		l := line{t, strings.Fields(row)}
		arch, spot := container.Arch(l.option("arch", "amd64")), slices.Contains(l.words, "spot")
		switch l.words[0] {
		case "settings":
			c, err := config.Parse([]byte(strings.TrimPrefix(row, "settings")))
			if s.Pool, s.Owners = c.Pool, c.Owners; err != nil {
				t.Fatal(err)
			}
		case "budget":
			s.Budget.Calls, s.Budget.Instances = int(l.number(l.words[1])), int(l.number(l.words[2]))
		case "type":
			cpus := l.words[1][1:]
			size := l.resources(cpus, fmt.Sprint(4*l.number(cpus), "GiB"))
			o := scheduler.Offer{Usable: size, Offering: cloud.Offering{Type: l.words[1], Arch: arch, Spot: spot, Size: size, Price: l.number(l.option("price", ""))}}
			if code := l.option("bar", ""); code != "" {
				o.Bar = &scheduler.Backoff{Reason: container.Reason{Code: container.ReasonCode(code)}, Allow: int(l.number(l.option("allow", "0")))}
			}
			s.Offers = append(s.Offers, o)
		case "nodes":
			for range int(l.number(l.words[1])) {
				s.Nodes = append(s.Nodes, parseNode(l, &s))
			}
		case "queue":
			c := scheduler.Class{Owner: l.option("owner", ""), Priority: int(l.number(l.option("priority", "0"))),
				Needs: container.Needs{Resources: l.resources(l.option("cpus", ""), l.option("memory", "512MiB")), Arch: arch, Spot: spot}}
			for range int(l.number(l.words[1])) {
				arrived++
				c.Waiting = append(c.Waiting, arrived)
			}
			s.Classes = append(s.Classes, c)
		default:
			t.Fatalf("cannot read %q", row)
		}
	}
	return s
}

func parseNode(l line, s *scheduler.Snapshot) scheduler.Node {
	o := s.Offers[slices.IndexFunc(s.Offers, func(o scheduler.Offer) bool { return o.Type == l.words[3] })]
	idle, err := time.ParseDuration(l.option("idle", "0s"))
	if err != nil {
		l.Fatal(err)
	}
	n := scheduler.Node{ID: container.NodeID(len(s.Nodes) + 1), Offering: o.Offering, Size: o.Usable, IdleSince: s.Now.Add(-idle)}
	if n.Used = l.resources(l.option("used", "0"), "0"); n.Used.CPUs > 0 {
		n.Containers = 1
	}
	if slices.Contains(l.words, "booting") {
		n.Phase, n.Awaited = scheduler.Coming, container.Reason{Code: container.NodeBooting}
	}
	if slices.Contains(l.words, "leaving") {
		n.Phase = scheduler.Leaving
	}
	return n
}

func describe(s scheduler.Snapshot, plan scheduler.Plan) string {
	var text strings.Builder
	for class := range s.Classes {
		describeStarts(&text, class, plan.Starts)
	}
	for _, l := range plan.Launches {
		fmt.Fprintf(&text, "launch %d x %s\n", l.Count, l.Offering.Type)
	}
	for class, waits := range plan.Waits {
		for i := 0; i < len(waits); {
			code, count := waits[i].Reason.Code, 0
			for ; i < len(waits) && waits[i].Reason.Code == code; i++ {
				count += waits[i].Count
			}
			fmt.Fprintf(&text, "wait %d of class %d: %s\n", count, class+1, code)
		}
	}
	for _, end := range plan.Ends {
		fmt.Fprintln(&text, strings.TrimSuffix(fmt.Sprintf("end %s for %s", end.Node, end.For), " for "))
	}
	for _, id := range plan.PassedOver {
		fmt.Fprintln(&text, "pass over", id)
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
	count, nodes := 0, map[container.NodeID]bool{}
	for _, start := range starts {
		if start.Class == class {
			count, nodes[start.Node] = count+1, true
		}
	}
	where := fmt.Sprint(len(nodes), " nodes")
	if len(nodes) == 1 {
		where = slices.Collect(maps.Keys(nodes))[0].String()
	}
	if count > 0 {
		fmt.Fprintf(text, "start %d of class %d on %s\n", count, class+1, where)
	}
}
