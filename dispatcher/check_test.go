package dispatcher

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
)

func TestALoopbackAddressFailsTheCheckWithARealCloud(t *testing.T) {
	const emulated = false
	settings := config.DefaultEC2()
	var report CloudReport
	report.checkAddress(&settings, emulated)

	if !report.Failed() || !strings.Contains(report.Findings[0].Fix, "advertise_url") {
		t.Errorf("got %+v; want a failure whose fix names advertise_url", report.Findings)
	}
}
