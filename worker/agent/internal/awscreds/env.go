package awscreds

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/worker/agent/internal/pid1"
)

const tokenVariable = "AWS_CONTAINER_AUTHORIZATION_TOKEN"

// Env returns a command's environment, as NAME=value pairs, with the variables that lead an SDK to the
// endpoint. fromImage is the environment of the command's image, if it has one, which env overrides.
//
// Keys that the command is given itself stay, and SDKs prefer them.
func (e *Endpoint) Env(env, fromImage []string) []string {
	// SDKs would prefer these two to the endpoint's own variables.
	env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI" || name == "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"
	})
	own := valuesOf(env)
	all := valuesOf(slices.Concat(fromImage, env))

	// Some SDKs read only the first of the region's two variables, and some only the second.
	region := cmp.Or(own["AWS_REGION"], own["AWS_DEFAULT_REGION"], all["AWS_REGION"], all["AWS_DEFAULT_REGION"], e.region)
	env = append(env,
		pid1.AWSURLVariable+"="+e.url,
		tokenVariable+"="+e.token,
		"AWS_REGION="+region,
		"AWS_DEFAULT_REGION="+cmp.Or(own["AWS_DEFAULT_REGION"], region),
		// If the endpoint fails, some SDKs go on to the node's own role, which is within reach on the host's network.
		"AWS_EC2_METADATA_DISABLED="+cmp.Or(own["AWS_EC2_METADATA_DISABLED"], "true"),
	)
	return append(env, bypassProxy(all)...)
}

// bypassProxy returns the variables that keep requests to the endpoint away from a proxy, if one is set.
// A proxy could not reach the endpoint, and must not see the token.
func bypassProxy(values map[string]string) []string {
	hasProxy := cmp.Or(values["http_proxy"], values["HTTP_PROXY"], values["all_proxy"], values["ALL_PROXY"]) != ""
	if !hasProxy {
		return nil
	}

	var env []string
	for _, name := range []string{"no_proxy", "NO_PROXY"} {
		hosts := cmp.Or(values[name], values["no_proxy"], values["NO_PROXY"])
		if hosts != "*" { // Some programs understand a * only if it stands alone.
			hosts = strings.TrimPrefix(hosts+",127.0.0.1", ",")
		}
		env = append(env, name+"="+hosts)
	}
	return env
}

// HideAgentKeys returns the variables that keep a plain process from finding keys in the home folder that it shares
// with the agent, and on a local node with the dispatcher. SDKs would prefer those to the endpoint.
//
// The variables name files in a folder of the attempt's own. own is what the request sets, which is respected.
func HideAgentKeys(own map[string]string, folder string) []string {
	var env []string
	for _, name := range []string{"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"} {
		if own[name] == "" && own["HOME"] == "" {
			env = append(env, name+"="+filepath.Join(folder, strings.ToLower(name)))
		}
	}
	return env
}

// valuesOf returns the last value of each variable in a list of NAME=value pairs.
func valuesOf(env []string) map[string]string {
	values := map[string]string{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return values
}
