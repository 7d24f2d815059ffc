package native

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/workload"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

// checkOutside refuses the files and gates that a request may not name, and gives its event log one spelling.
func (s *server) checkOutside(r *container.Request) *document.Error {
	for i, name := range r.WaitFor {
		for _, index := range []int{r.FirstIndex, r.FirstIndex + r.Count - 1} {
			l, err := s.Storage.Locate(r.Owner, container.WithIndex(name, index))
			if err == nil && l.Path == "" {
				err = fmt.Errorf("%s names a bucket, and no object in it", name)
			}
			if err != nil {
				return document.Errorf(fmt.Sprintf("wait_for[%d]", i), "%v", err)
			}
		}
	}
	if gates := s.Config.Dependencies.Gates; r.Gate != "" && gates[r.Gate] == nil {
		return document.Errorf("gate", "there is no gate %q; the operator names them in dependencies.gates, which has %s",
			r.Gate, cmp.Or(strings.Join(slices.Sorted(maps.Keys(gates)), ", "), "none"))
	}
	if r.EventLog == "" {
		return nil
	}
	l, err := s.Storage.Locate(r.Owner, r.EventLog)
	if err == nil && l.Bucket != "" {
		err = errors.New("an object cannot be appended to; name a file")
	}
	if err != nil {
		return document.Errorf("event_log", "%v", err)
	}
	r.EventLog = l.Path
	return nil
}

// submitAfterAncestors reads the earlier work that a submission names, and hands both to the loop.
func (s *server) submitAfterAncestors(c call, submission model.Submit) ([]model.Span, error) {
	for named := workload.NamedParents(submission.Requests); ; { // each turn follows the end of another ancestor, so there are few
		var err error
		if submission.ParentGroups, err = s.Store.Ancestors(c.Context(), named); err != nil {
			return nil, err
		}
		if answer, err := s.ask(c, submission); !errors.Is(err, model.ErrStaleParents) {
			return answer.Groups, err
		}
	}
}
