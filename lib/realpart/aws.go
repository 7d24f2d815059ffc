package realpart

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// AWSEnv returns the variables that point every AWS client at one loopback
// endpoint, with dummy credentials and none of the user's settings.
func AWSEnv(endpoint string) []string {
	return []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=us-east-1", "AWS_PROFILE=",
		"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_SESSION_TOKEN=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_EC2=" + endpoint, "AWS_ENDPOINT_URL_PRICING=" + endpoint,
		"AWS_ENDPOINT_URL_ECR=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint}
}

// UseAWS sets [AWSEnv] for the rest of a test.
func UseAWS(t testing.TB, endpoint string) {
	for _, pair := range AWSEnv(endpoint) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// Need returns the path of a program that a test cannot do without.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}

// StartMoto starts moto, which is another's reading of AWS's wire formats, and returns its URL.
func StartMoto(t testing.TB) string {
	t.Helper()
	port := FreePort(t)
	server := command(Need(t, "moto_server"), "-H", "127.0.0.1", "-p", port)
	server.Env = append(os.Environ(), "MOTO_EC2_LOAD_DEFAULT_AMIS=false", "AWS_EC2_METADATA_DISABLED=true")
	must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	Eventually(t, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return "http://127.0.0.1:" + port
}
