package native

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/loop/leader"
	"github.com/berth-dispatch/berth/lib/wire"
)

func isProbe(req *http.Request) bool { return req.URL.Path == "/healthz" || req.URL.Path == "/readyz" }

func isFromNode(req *http.Request) bool { return strings.HasPrefix(req.URL.Path+"/", wire.Path+"/") }

// hostsOf returns the names that the dispatcher answers to, besides addresses.
func hostsOf(c *config.Config) []string {
	machine, _ := os.Hostname() // without one, the rest serve
	short, _, _ := strings.Cut(machine, ".")
	names := append([]string{"localhost", machine, short, (&url.URL{Host: c.Listen}).Hostname()}, c.Hosts...)
	if advertised, err := url.Parse(c.AdvertiseURL); err == nil {
		names = append(names, advertised.Hostname())
	}
	for i := range names {
		names[i] = plainHost(names[i])
	}
	return names
}

func plainHost(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

// checkSite keeps out the pages of other sites: a browser may add credentials by itself, and with auth: none
// it needs none. Such a page shows in the Origin or, if its site's name has been pointed at this machine, in the Host.
func (s *server) checkSite(req *http.Request) error {
	if isProbe(req) || isFromNode(req) {
		return nil
	}
	if _, passed, known := s.Seat.Caller(req); known { // the dispatcher that passed it on has checked it
		return nil
	} else if passed {
		return leader.ErrNoLeader
	}
	name := plainHost((&url.URL{Host: req.Host}).Hostname())
	if _, err := netip.ParseAddr(name); err != nil && name != "" && !slices.Contains(s.hosts, name) {
		return problem(http.StatusForbidden, "the dispatcher does not answer to the name %.256q; if that is its own, add it to the setting hosts", name)
	}
	asked := *req
	if req.Header.Get("Origin") != "" { // a script's read is held to the rule for writes; a link that is followed has no Origin
		asked.Method = http.MethodPost
	}
	if new(http.CrossOriginProtection).Check(&asked) != nil {
		return problem(http.StatusForbidden, "a page of another site may not use this API")
	}
	return nil
}
