package step

import "github.com/berth-dispatch/berth/lib/container"

// A Target is a file that an owner's requests have named as their event_log.
type Target struct{ Owner, Path string }

// TargetOf returns nil for no path.
func TargetOf(owner, path string) *Target {
	if path == "" {
		return nil
	}
	return &Target{owner, path}
}

// Logged says that a target has every event before a transition.
type Logged struct {
	Target
	Next int64
}

func (e Logged) apply(c *Core) Answer {
	c.output.Changes.Logged = append(c.output.Changes.Logged, e)
	return Answer{}
}

// News says that a target lacks events, all of which are of containers from Lowest to Highest.
type News struct {
	Target
	Lowest, Highest container.ID
}

// noteForLog marks a group's target, if it has one, as behind.
func (c *Core) noteForLog(g *group) {
	if g.Target == nil {
		return
	}
	news := c.work.behind[*g.Target]
	if news == nil {
		news = &News{Target: *g.Target, Lowest: g.First}
		c.work.behind[*g.Target], c.output.Changes.Behind = news, append(c.output.Changes.Behind, news)
	}
	news.Lowest, news.Highest = min(news.Lowest, g.First), max(news.Highest, g.last())
}
