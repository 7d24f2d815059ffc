package service

import (
	"fmt"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// optionWarnings returns the first warnings about a user or a limit that will not work as its request may expect.
func (s *Service) optionWarnings(requests []container.Request) []string {
	var warnings []string
	for i := range requests {
		for _, warning := range s.optionWarningsOf(&requests[i]) {
			if len(warnings) == maxSubmitWarnings {
				return append(warnings, "more requests have the same mistake")
			}
			warnings = append(warnings, requestField(i)+"."+warning)
		}
	}
	return warnings
}

func (s *Service) optionWarningsOf(r *container.Request) []string {
	if r.User == "" && r.ShmSize == 0 && r.MaxProcesses == 0 && r.MaxOpenFiles == 0 {
		return nil
	}
	hasPlainProcess := slices.ContainsFunc(r.Commands(), func(e container.Executor) bool {
		return !s.parts.Config.Runtime.UsesEngine(e.Image)
	})

	var warnings []string
	warnIf := func(applies bool, text string) {
		if applies {
			warnings = append(warnings, text)
		}
	}
	const notApplied = ": does not apply to a plain process; it needs an image and a container engine"
	warnIf(hasPlainProcess && r.ShmSize != 0, "shm_size"+notApplied)
	warnIf(hasPlainProcess && r.MaxProcesses != 0, "max_processes"+notApplied)
	warnIf(hasPlainProcess && r.MaxOpenFiles != 0, "max_open_files"+notApplied)
	warnIf(hasPlainProcess && r.User != "",
		fmt.Sprintf("user: a plain process runs as its node's agent, so it fails unless that is the user %s", r.User))
	warnIf(!hasPlainProcess && r.ShmSize > r.Resources.Memory,
		fmt.Sprintf("shm_size: is %s, but files in /dev/shm count towards the memory limit of %s; "+
			"raise resources.memory if it is to fill that much", r.ShmSize.Rounded(), r.Resources.Memory.Rounded()))
	return warnings
}
