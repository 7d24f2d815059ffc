package fake

import (
	"context"
	"time"

	"github.com/berth-dispatch/berth/cloud"
)

// ReadConsole implements [cloud.ConsoleReader] with the text from [Options.Console].
func (c *Cloud) ReadConsole(ctx context.Context, req cloud.ConsoleRequest) (string, error) {
	var output string
	err := c.serve(ctx, Call{Op: cloud.OpList, Console: req.Instance}, func(time.Time) error {
		m := c.byID[req.Instance]
		if m == nil {
			return &cloud.Error{
				Class:   cloud.Misconfigured,
				Code:    "InvalidInstanceID.NotFound",
				Message: "there is no instance " + req.Instance,
			}
		}
		if c.options.Console != nil {
			output = c.options.Console(*m)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return output, nil
}
