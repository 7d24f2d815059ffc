package core

import . "github.com/berth-dispatch/berth/dispatcher/internal/model"

func (c *Core) applyEventLogWritten(e EventLogWritten) Answer {
	c.output.Changes.EventLogsWritten = append(c.output.Changes.EventLogsWritten, e)
	return Answer{}
}

// noteForLog marks a group's target, if it has one, as behind.
func (c *Core) noteForLog(g *group) {
	if g.EventLog == nil {
		return
	}
	news := c.work.behind[*g.EventLog]
	if news == nil {
		news = &EventLogBehind{EventLog: *g.EventLog, Lowest: g.First}
		c.work.behind[*g.EventLog], c.output.Changes.EventLogsBehind = news, append(c.output.Changes.EventLogsBehind, news)
	}
	news.Lowest, news.Highest = min(news.Lowest, g.First), max(news.Highest, g.Last())
}
