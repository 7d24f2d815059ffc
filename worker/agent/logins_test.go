package agent

import (
	"io"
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

// startMetadataService fakes the metadata service of a node whose role has the access key "role".
func startMetadataService(t *testing.T) string {
	const credentials = `{"Code": "Success", "AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t",
		"Expiration": "2100-01-01T00:00:00Z"}`

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		if strings.HasSuffix(r.URL.Path, "/security-credentials/node") {
			_, _ = io.WriteString(w, credentials)
			return
		}
		_, _ = io.WriteString(w, "node") // This serves as both the session token and the role's name.
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestECRLoginUsesTheNodesRole(t *testing.T) {
	const ecrRegistry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"

	// A proxy in front of moto records how each request to ECR is signed.
	moto, err := url.Parse(realpart.StartMoto(t))
	must(t, err)
	var signatures []string
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		signatures = append(signatures, r.In.Header.Get("Authorization"))
		r.SetURL(moto)
	}})
	defer proxy.Close()
	realpart.UseAWS(t, proxy.URL)

	l := newLogins()
	l.configure(map[string]wire.Login{"docker.io": {Username: "ann"}})
	usernameFor := func(image string) string {
		header, err := l.authHeader(t.Context(), image)
		must(t, err)
		login, _ := authconfig.Decode(header)
		return login.Username
	}

	if got := usernameFor(ecrRegistry + "/tools"); got != "" {
		t.Errorf("with no metadata service, the username is %q, want none", got)
	}

	l.metadata = newMetadataClient(startMetadataService(t))
	wantUsernames := map[string]string{
		ecrRegistry + "/tools:1":           "AWS",
		ecrRegistry + ".example.com/tools": "",
		"ubuntu:24.04":                     "ann",
		"ghcr.io/a/b":                      "",
	}
	for image, want := range wantUsernames {
		if got := usernameFor(image); got != want {
			t.Errorf("the username for %s is %q, want %q", image, got, want)
		}
	}

	if len(signatures) != 1 {
		t.Fatalf("got requests to ECR signed with %q, want one", signatures)
	}
	if !strings.Contains(signatures[0], "Credential=role/") || !strings.Contains(signatures[0], "/eu-west-1/ecr/") {
		t.Errorf("the request to ECR is signed with %q, want the node's role and the registry's region", signatures[0])
	}
}
