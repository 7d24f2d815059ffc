package container_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
)

func TestChosenIndexesAreChecked(t *testing.T) {
	for _, test := range []struct {
		request container.Request
		want    string // empty if it is valid
	}{
		{container.Request{Indexes: []int{240, 0, 17}}, ""},
		{container.Request{Indexes: []int{3, 240}, Count: 2}, ""},
		{container.Request{Indexes: []int{1, 240}, Count: 240, FirstIndex: 1}, ""},
		{container.Request{Indexes: []int{3, 240}, Count: 240}, "indexes[1]: 240 is not among the indexes 0 to 239"},
		{container.Request{Indexes: []int{0}, FirstIndex: 1}, "indexes[0]: 0 is below first_index"},
		{container.Request{Indexes: []int{3, 17, 3}}, "indexes[2]: 3 is given twice"},
		{container.Request{Indexes: []int{3, -1}}, "indexes[1]: is -1"},
		{container.Request{Indexes: []int{}}, "indexes: is empty"},
		{container.Request{Indexes: make([]int, 100_001)}, "indexes: there are 100001"},
	} {
		test.request.Command = []string{"true"}
		got := ""
		if problem := test.request.Check(); problem != nil {
			got = problem.Error()
		}
		if !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
