package worker

import "time"

// MassSilence returns how many nodes are silent, and since when, if that is most of the pool. The fault is then hardly theirs.
func (p *Pool) MassSilence() (silent int, since time.Time) {
	if !p.silentTogether() {
		return 0, since
	}
	for _, n := range p.nodes {
		if n.InService() && n.Session == 0 {
			silent, since = silent+1, earliest(since, p.SilentSince(n))
		}
	}
	return silent, since
}
