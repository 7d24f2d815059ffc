package capability_test

import (
	"testing"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
)

func TestEveryCapabilitySurvivesItsName(t *testing.T) {
	all := capability.All()
	if got := capability.Named(append(all.Names(), "from_a_newer_agent")); got != all {
		t.Errorf("got %s, want %s", got, all)
	}
	for _, name := range all.Names() {
		if names := capability.Named([]string{name}).Names(); len(names) != 1 {
			t.Errorf("%s stands for %v", name, names)
		}
	}
}
