package dispatcher

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/config"
)

const lookupTimeout = 10 * time.Second

// checkClusterURL checks that nodes on other machines could use cluster_url, if it is set.
// emulated is true if the cloud is an emulator on this machine.
func (r *CloudReport) checkClusterURL(ctx context.Context, c *config.Config, emulated bool) {
	const subject = "cluster_url"
	address := clusterURL(c)
	if address == nil {
		return
	}
	hostname := address.Hostname()
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, lookupErr := net.DefaultResolver.LookupHost(ctx, hostname)

	switch {
	case config.IsLoopback(hostname) && !emulated:
		r.add(cloud.Failed, subject, fmt.Sprintf("%s is loopback, so each node would connect to itself", address),
			"set cluster_url to a DNS name or a load balancer that leads to the dispatchers")
	case lookupErr != nil:
		r.add(cloud.Warning, subject, fmt.Sprintf("this machine cannot resolve %s: %v", hostname, lookupErr),
			"create the DNS record, unless it is in a zone that only the nodes can see")
	case address.Scheme == "http":
		r.add(cloud.Warning, subject, fmt.Sprintf("nodes dial %s, so their secrets cross the network unencrypted", address),
			"begin cluster_url with https://")
	case !ownCertificateCovers(c, hostname):
		r.add(cloud.Warning, subject,
			fmt.Sprintf("tls.cert_file is not valid for %s, so nodes will refuse a dispatcher there that has another key", hostname),
			"add that name to the certificate of every dispatcher")
	default:
		r.pass(subject, fmt.Sprintf("nodes also dial %s, which leads to %s", address, strings.Join(ips, ", ")))
	}
}

// ownCertificateCovers returns false only if the operator's certificate can be read, and lacks the name.
func ownCertificateCovers(c *config.Config, hostname string) bool {
	certificate, err := tls.LoadX509KeyPair(c.TLS.CertFile, c.TLS.KeyFile)
	return err != nil || certificate.Leaf.VerifyHostname(hostname) == nil
}
