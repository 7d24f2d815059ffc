package ec2_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/lib/wire"
)

// userDataFor returns the user data of a launch whose nodes download their program from a dispatcher.
func userDataFor(t *testing.T, join wire.Join, setupScript string) string {
	server := startFakeEC2(t, fake.Options{})
	d, req := prepareLaunch(t, `cloud: {driver: ec2, ec2: {image_id: ami-x86, setup_script: "`+setupScript+`"}}
instance_types: [{name: m6i.large}]`)
	req.Join = join.Encode()
	req.Program = strings.Repeat("ab", 32)
	_, err := d.Launch(t.Context(), req)
	must(t, err)

	script, err := base64.StdEncoding.DecodeString(server.Requests("RunInstances")[0].Get("UserData"))
	must(t, err)
	return string(script)
}

func TestTheScriptIsGivenEveryDispatcherWithItsOwnPin(t *testing.T) {
	join := wire.Join{URL: "https://a:9280/", Pin: "A", OrAuthority: true}
	join.Peers = []wire.Peer{
		{URL: "https://lb", Pin: "L", ServerName: "berth-1.lb"},
		{URL: "https://[fd00::1]:9280", Pin: "L", ServerName: "berth-1.invalid"},
		join.Peer(),
		{URL: "https://b:9280", Pin: "B"},
		{URL: "https://proxied/berth/"},
	}
	expectInOrder(t, userDataFor(t, join, ""),
		"\nBERTH_JOIN="+join.Encode()+"\n",
		"agent_url='https://a:9280"+wire.ProgramPath+"abab",
		"agent_pin='A'",
		`other_sources='https://berth-1.lb L lb:
https://berth-1.invalid:9280 L [fd00::1]:9280
https://b:9280 B
https://proxied/berth
https://a:9280'`,
		"$url"+wire.ProgramPath+"$agent_sha256")
}

func TestUserDataLeavesOutTheLastDispatchersThatDoNotFit(t *testing.T) {
	pin := base64.StdEncoding.EncodeToString(make([]byte, 32))
	join := wire.Join{URL: "https://10.0.0.1:9280", Pin: pin, Secret: strings.Repeat("s", 32)}
	for i := range 13 {
		address := fmt.Sprintf("https://ip-10-100-100-%d.ap-southeast-2.compute.internal:9280", 100+i)
		join.Peers = append(join.Peers, wire.Peer{URL: address, Pin: pin, OrAuthority: true})
	}
	peersIn := func(script string) []wire.Peer {
		sent, err := wire.ParseJoin(regexp.MustCompile(`(?m)^BERTH_JOIN=(\S+)$`).FindStringSubmatch(script)[1])
		must(t, err)
		expectEqual(t, "secret", sent.Secret, join.Secret)
		return sent.Peers
	}
	expectEqual(t, "dispatchers beside a short set-up script", len(peersIn(userDataFor(t, join, "true"))), 13)

	script := userDataFor(t, join, strings.Repeat(`true #123\n`, 1024))
	peers := peersIn(script)
	if len(script) > 16<<10 || len(peers) < 4 || peers[0] != join.Peers[0] {
		t.Errorf("beside the longest set-up script, %d bytes hold %v; want the first four in 16 KiB", len(script), peers)
	}
}
