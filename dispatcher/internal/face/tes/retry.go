package tes

// A backend parameter is one string, so each part of a request's retry field has a parameter of its own.

import (
	"fmt"
	"strconv"

	"github.com/berth-dispatch/berth/lib/container"
)

func setRetryMax(request *container.Request, value string) error {
	retry := ensureRetry(request)
	retry.Max = new(int)
	return setInteger(retry.Max, value, 0)
}

func setRetryExitCodes(request *container.Request, value string) error {
	for _, item := range splitList(value) {
		var status int
		if err := setInteger(&status, item, 1); err != nil {
			return err
		}
		retry := ensureRetry(request)
		retry.ExitCodes = append(retry.ExitCodes, status)
	}
	return nil
}

func setRetryMemoryFactor(request *container.Request, value string) error {
	factor, err := strconv.ParseFloat(value, 64)
	if err != nil || factor <= 1 {
		return fmt.Errorf("%q is not a number above 1", value)
	}
	ensureRetry(request).MemoryFactor = factor
	return nil
}

func ensureRetry(request *container.Request) *container.Retry {
	if request.Retry == nil {
		request.Retry = &container.Retry{}
	}
	return request.Retry
}
