package agent

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/moby/moby/api/pkg/authconfig"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

// serveRole stands in for the metadata service of a node that has a role.
func serveRole(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		if strings.HasSuffix(r.URL.Path, "/security-credentials/node") {
			fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T00:00:00Z"}`)
		} else {
			fmt.Fprintf(w, "node")
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestECRIsLoggedInToWithTheNodesRole(t *testing.T) {
	moto, _ := url.Parse(realpart.StartMoto(t))
	var signatures []string
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		signatures = append(signatures, r.In.Header.Get("Authorization"))
		r.SetURL(moto)
	}})
	defer front.Close()
	realpart.UseAWS(t, front.URL)
	const host = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
	l := &newDockerRuntime(t.Context()).pulls.logins
	l.configure(map[string]wire.Login{"docker.io": {Username: "ann"}})
	user := func(image string) string {
		header, err := l.header(t.Context(), image)
		login, _ := authconfig.Decode(header)
		if err != nil {
			t.Fatal(err)
		}
		return login.Username
	}
	if got := user(host + "/tools"); got != "" {
		t.Errorf("with no metadata service it logged in as %q", got)
	}
	l.metadata = newMetadata(serveRole(t))
	for image, want := range map[string]string{host + "/tools:1": "AWS", host + ".example.com/tools": "", "ubuntu:24.04": "ann", "ghcr.io/a/b": ""} {
		if got := user(image); got != want {
			t.Errorf("for %s it logged in as %q, want %q", image, got, want)
		}
	}
	if len(signatures) != 1 || !strings.Contains(signatures[0], "Credential=role/") || !strings.Contains(signatures[0], "/eu-west-1/ecr/") {
		t.Errorf("ECR was asked with %q; want the role, in the registry's region", signatures)
	}
}
