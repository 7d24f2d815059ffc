package core

import (
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/accounting"
	. "github.com/berth-dispatch/berth/dispatcher/internal/model"
)

// charge records the present attempt of a container, which is over.
func (c *Core) charge(it *item, kind ChargeKind, until time.Time) {
	charge := accounting.NewCharge(kind, it.placed, until, it.class.Needs.CPUs, it.bill().Rate)
	charge.Owner, charge.Group = it.class.Owner, it.group.Group
	c.output.Changes.Charges = append(c.output.Changes.Charges, charge)
}
