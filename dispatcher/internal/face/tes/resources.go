package tes

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// maxAmount limits CPUs and gigabytes. It is far more than any machine has, and
// keeps the conversion to an integer from overflowing.
const maxAmount = 1e6

func (t *storedTask) addResources(request *container.Request) error {
	given := t.Resources
	if given == nil {
		return nil
	}
	if err := checkAmount("resources.cpu_cores", given.CPUCores); err != nil {
		return err
	}
	if err := checkAmount("resources.ram_gb", given.RAMGB); err != nil {
		return err
	}
	if err := checkAmount("resources.disk_gb", given.DiskGB); err != nil {
		return err
	}

	request.Resources = container.Resources{
		CPUs:   container.CPUs(math.Ceil(given.CPUCores * float64(container.CPU))),
		Memory: fromGigabytes(given.RAMGB),
		Disk:   fromGigabytes(given.DiskGB),
	}
	request.Spot = given.Preemptible
	request.Zones = given.Zones
	return t.addBackendParameters(request)
}

func checkAmount(field string, amount float64) error {
	if amount < 0 || amount > maxAmount {
		return document.Errorf(field, "%g is out of range", amount)
	}
	return nil
}

// fromGigabytes converts a size from TES, rounding up to a whole MiB. The
// specification says gigabytes, but engines send GiB, so that is how it is read.
func fromGigabytes(gigabytes float64) container.Bytes {
	const mibPerGiB = 1024
	return container.Bytes(math.Ceil(gigabytes*mibPerGiB)) * container.MiB
}

// toGigabytes is the reverse of [fromGigabytes].
func toGigabytes(size container.Bytes) float64 { return float64(size) / float64(container.GiB) }

// addBackendParameters applies the task's backend parameters to a request. One
// that berth does not support is dropped with a warning, unless the task asks for strictness.
func (t *storedTask) addBackendParameters(request *container.Request) error {
	given := t.Resources.Parameters
	unsupported := 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field := "resources.backend_parameters." + name
		apply, supported := backendParameters()[strings.ToLower(name)]
		if !supported && t.Resources.Strict {
			return document.Errorf(field, "not supported; berth takes %s", strings.Join(backendParameterNames(), ", "))
		}
		if !supported {
			unsupported++
			if unsupported <= maxWarningsOfAKind {
				t.warnf("the backend parameter %q is not supported, and was ignored", shorten(name))
			}
			delete(given, name)
			continue
		}

		if err := apply(request, strings.TrimSpace(string(given[name]))); err != nil {
			return document.Errorf(field, "%v", err)
		}
	}
	if unsupported > maxWarningsOfAKind {
		t.warnf("%d more backend parameters are not supported, and were ignored", unsupported-maxWarningsOfAKind)
	}
	return nil
}

func (t *storedTask) warnf(format string, args ...any) {
	t.Warnings = append(t.Warnings, fmt.Sprintf(format, args...))
}

// A backendParameter applies the value of one parameter to a request.
type backendParameter func(request *container.Request, value string) error

// backendParameters returns the supported parameters, by name in lower case.
func backendParameters() map[string]backendParameter {
	return map[string]backendParameter{
		"gpus": func(request *container.Request, value string) error {
			return setInteger(&request.Resources.GPUs, value, 0)
		},
		"priority": func(request *container.Request, value string) error {
			return setInteger(&request.Priority, value, math.MinInt32)
		},
		"max_attempts": func(request *container.Request, value string) error {
			return setInteger(&request.MaxAttempts, value, 1)
		},
		"arch": func(request *container.Request, value string) error {
			request.Arch = container.Arch(strings.ToLower(value))
			return nil
		},
		"kind": func(request *container.Request, value string) error {
			request.Kind = value
			return nil
		},
		"user": func(request *container.Request, value string) error {
			request.User = value
			return nil
		},
		"max_processes": func(request *container.Request, value string) error {
			return setInteger(&request.MaxProcesses, value, 1)
		},
		"max_open_files": func(request *container.Request, value string) error {
			return setInteger(&request.MaxOpenFiles, value, 1)
		},
		"shm_size":       setShmSize,
		"after":          setAfter,
		"after_ended":    setAfterEnded,
		"instance_types": setInstanceTypes,
		"secrets":        setSecrets,
		"mounts":         setMounts,
		"spot_only":      setSpotOnly,
		"timeout":        setTimeout,
		"time_limit":     setTimeout,

		"retry_max":           setRetryMax,
		"retry_exit_codes":    setRetryExitCodes,
		"retry_memory_factor": setRetryMemoryFactor,

		"read_only_inputs": setReadOnlyInputs,
	}
}

func backendParameterNames() []string { return slices.Sorted(maps.Keys(backendParameters())) }

func setInteger(field *int, value string, minimum int64) error {
	number, err := strconv.ParseInt(withoutZeroFraction(value), 10, 32)
	if err != nil || number < minimum {
		return fmt.Errorf("%q is not a whole number from %d", value, minimum)
	}
	*field = int(number)
	return nil
}

// withoutZeroFraction turns "4.0" into "4". Some clients write every number in that way.
func withoutZeroFraction(number string) string {
	whole, fraction, _ := strings.Cut(number, ".")
	if whole != "" && strings.Trim(fraction, "0") == "" {
		return whole
	}
	return number
}

func setShmSize(request *container.Request, value string) error {
	if err := request.ShmSize.UnmarshalText([]byte(value)); err != nil {
		return err
	}
	if request.ShmSize == 0 {
		return errors.New("must be more than 0; leave it out to let /dev/shm hold as much as the memory")
	}
	return nil
}

func setAfter(request *container.Request, value string) error {
	request.After = append(request.After, splitList(value)...)
	return nil
}

func setAfterEnded(request *container.Request, value string) error {
	request.AfterEnded = append(request.AfterEnded, splitList(value)...)
	return nil
}

func setInstanceTypes(request *container.Request, value string) error {
	request.InstanceTypes = append(request.InstanceTypes, splitList(value)...)
	return nil
}

// setMounts takes an empty value to ask for no mounts, in place of the default ones.
func setMounts(request *container.Request, value string) error {
	request.Mounts = []container.Mount{}
	for _, text := range splitList(value) {
		request.Mounts = append(request.Mounts, container.ParseMount(text))
	}
	return nil
}

// splitList reads items that are separated by commas, since a parameter cannot be a list.
func splitList(value string) []string {
	if value == "" {
		return nil
	}
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

func setSpotOnly(request *container.Request, value string) error {
	spotOnly, err := strconv.ParseBool(strings.ToLower(value))
	if err != nil {
		return fmt.Errorf("%q is neither true nor false", value)
	}
	notPreemptible := request.Spot != nil && !*request.Spot
	if spotOnly && notPreemptible {
		return errors.New("is true, but resources.preemptible is false; remove one or the other")
	}
	request.SpotOnly = &spotOnly
	return nil
}

// setTimeout reads a duration, or a plain number of seconds.
func setTimeout(request *container.Request, value string) error {
	seconds := withoutZeroFraction(value)
	if _, err := strconv.ParseUint(seconds, 10, 32); err == nil {
		value = seconds + "s"
	}
	return request.Timeout.UnmarshalText([]byte(value))
}
