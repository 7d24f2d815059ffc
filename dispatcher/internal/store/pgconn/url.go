package pgconn

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/lib/pq"
)

// parseURL also accepts two forms that the driver does not: a scheme
// with capital letters, and a list of hosts before the path.
func parseURL(postgresURL string) (pq.Config, error) {
	u, err := url.Parse(postgresURL)
	if err != nil {
		return pq.Config{}, errors.Unwrap(err) // the outer error quotes the URL, which may hold a password
	}
	if strings.Contains(u.Host, ",") {
		moveHostsToQuery(u)
	}
	return pq.NewConfig(u.String())
}

// moveHostsToQuery turns //a:1,b:2/db into ///db?host=a,b&port=1,2.
func moveHostsToQuery(u *url.URL) {
	var names, ports []string
	for host := range strings.SplitSeq(u.Host, ",") {
		name, port, _ := strings.Cut(host, ":")
		names = append(names, name)
		ports = append(ports, cmp.Or(port, "5432"))
	}
	query := u.Query()
	query.Set("host", strings.Join(names, ","))
	query.Set("port", cmp.Or(query.Get("port"), strings.Join(ports, ",")))

	u.Host = ""
	u.Path = cmp.Or(u.Path, "/")
	u.RawQuery = query.Encode()
}

// splitHosts returns a configuration for each host, so that each can have a timeout of its own.
func splitHosts(config pq.Config, allowReadOnly bool) []pq.Config {
	if allowReadOnly && config.TargetSessionAttrs != "" {
		return []pq.Config{config} // the user has said which kind of server to choose, and the driver does that
	}
	// The driver would judge by what the server says at login, which a pooler may have cached from another server.
	config.TargetSessionAttrs = pq.TargetSessionAttrsAny
	others := config.Multi
	config.Multi = nil

	hosts := []pq.Config{config}
	for _, other := range others {
		config.Host = other.Host
		config.Hostaddr = other.Hostaddr
		config.Port = other.Port
		hosts = append(hosts, config)
	}
	return hosts
}
