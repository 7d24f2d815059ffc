package ec2

import (
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/wire"
)

// programAt returns how a node downloads a program from the dispatcher that launched it.
func programAt(join wire.Join, checksum string) Program {
	return Program{URL: strings.TrimSuffix(join.URL, "/") + wire.ProgramPath + checksum, SHA256: checksum, Pin: join.Pin}
}

// otherSources returns the script's list of where else to download the program, in the order to try.
// Each line has a dispatcher's URL, then its pin if it has one, then the host to connect to if that is not the URL's.
func otherSources(join wire.Join) string {
	var lines []string
	var byAuthority []string // lines with no pin, for which curl checks the certificate's authority instead
	for _, peer := range append([]wire.Peer{join.Peer()}, join.Peers...) {
		if peer != join.Peer() {
			lines = append(lines, sourceLine(peer))
		}
		// The operator may have renewed the certificate since the launch, with a new key.
		unpinned := sourceLine(wire.Peer{URL: peer.URL})
		if peer.OrAuthority && !slices.Contains(byAuthority, unpinned) {
			byAuthority = append(byAuthority, unpinned)
		}
	}
	return strings.Join(append(lines, byAuthority...), "\n")
}

// sourceLine returns one line for download_from_any in userdata.sh.
func sourceLine(peer wire.Peer) string {
	base := strings.TrimSuffix(peer.URL, "/")
	address, err := url.Parse(base)
	if peer.ServerName == "" || err != nil {
		return strings.TrimSpace(base + " " + peer.Pin)
	}

	// curl takes the server's name for TLS from the URL, so the real host has to be given separately.
	realHost := net.JoinHostPort(address.Hostname(), address.Port())
	address.Host = strings.TrimSuffix(net.JoinHostPort(peer.ServerName, address.Port()), ":")
	return address.String() + " " + peer.Pin + " " + realHost
}
