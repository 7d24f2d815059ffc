package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/berth-dispatch/berth/lib/container"
)

// indexesFlag returns a repeatable flag that adds indexes and ranges, such as 3,17,240-249, to a list.
func indexesFlag(indexes *[]int) pflag.Value {
	set := func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			first, last, err := parseIndexRange(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			// The dispatcher has a lower limit. This one keeps a mistyped range from filling memory.
			if last-first >= container.MaxCount-len(*indexes) {
				return fmt.Errorf("with %s there are over %d indexes; choose fewer", item, container.MaxCount)
			}
			for index := first; index <= last; index++ {
				*indexes = append(*indexes, index)
			}
		}
		return nil
	}
	return funcFlag{placeholder: "LIST", set: set}
}

// parseIndexRange parses "3-7", or a single index as a range of one.
func parseIndexRange(text string) (first, last int, err error) {
	const bits = 31 // as for any whole number in a request
	firstText, lastText, isRange := strings.Cut(text, "-")
	if !isRange {
		lastText = firstText
	}
	from, fromErr := strconv.ParseUint(firstText, 10, bits)
	to, toErr := strconv.ParseUint(lastText, 10, bits)
	if fromErr != nil || toErr != nil || to < from {
		return 0, 0, fmt.Errorf("%q is neither an index, from 0, nor a rising range; write a list such as 3,17,240-249", text)
	}
	return int(from), int(to), nil
}

// encodeChosenIndexes is [encodeRequests] for berth submit --indexes. The indexes
// apply to each request that makes several containers, or else to the only request.
// So a pipeline's single steps, such as a last one that merges, stay single.
func encodeChosenIndexes(text []byte, extension string, indexes []int) ([]byte, error) {
	requests, chosen := 0, 0
	submission, err := encodeRequests(text, extension, func(request *container.Request) {
		requests++
		if request.Count > 1 || request.Indexes != nil {
			chosen++
			replaceIndexes(request, indexes)
		}
	})
	switch {
	case err != nil || chosen > 0:
		return submission, err
	case requests > 1:
		return nil, errors.New("none of its requests has a count or indexes, so it is not clear which --indexes is for; " +
			"add indexes to the one that you mean")
	default:
		return encodeRequests(text, extension, func(request *container.Request) { replaceIndexes(request, indexes) })
	}
}

func replaceIndexes(request *container.Request, indexes []int) {
	if request.Count == len(request.Indexes) {
		request.Count = 0 // It only counted the indexes that are being replaced.
	}
	request.Indexes = indexes
}
