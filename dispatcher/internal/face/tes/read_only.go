package tes

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// setReadOnlyInputs reads true, false, or a list of paths. With a list, exactly the inputs at or
// under those paths are read-only. A path may match none, since an engine sends one list for many tasks.
func setReadOnlyInputs(request *container.Request, value string) error {
	if all, err := strconv.ParseBool(strings.ToLower(value)); err == nil {
		request.ReadOnlyInputs = &all
		return nil
	}

	request.ReadOnlyInputs = new(false)
	for _, folder := range splitList(value) {
		if !path.IsAbs(folder) {
			return fmt.Errorf("%q is not true, false or an absolute path; write paths as in /ref,/in/genome.fa", shorten(folder))
		}
		prefix := withFinalSlash(folder)
		for i, input := range request.Inputs {
			if strings.HasPrefix(withFinalSlash(input.Path), prefix) {
				request.Inputs[i].ReadOnly = new(true)
			}
		}
	}
	return nil
}

func withFinalSlash(name string) string { return strings.TrimSuffix(path.Clean(name), "/") + "/" }
