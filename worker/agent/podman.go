package agent

// This file makes up for two ways in which Podman's API differs from Docker's. podman_owners.go has a third.

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"
)

// addPodmanSecurityOptions adds the options that older versions of Podman leave out of their list.
func (e *engine) addPodmanSecurityOptions(ctx context.Context) error {
	if _, err := os.Stat("/sys/fs/selinux/enforce"); err == nil {
		e.securityOptions = append(e.securityOptions, "name=selinux")
	}

	response, err := e.call(ctx, http.MethodGet, "/info", nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	var info struct{ Rootless bool }
	err = json.NewDecoder(response.Body).Decode(&info)
	if info.Rootless {
		e.securityOptions = append(e.securityOptions, "name=rootless")
	}
	return err
}

// onlyStar is a class that leaves out every character before and after "*". Podman
// answers that a path does not exist if it has a "*" in it, even an escaped one.
const onlyStar = "[^\x01-)+-\U0010ffff]"

var escapeWildcards = strings.NewReplacer(`\`, `\\`, "[", `\[`, "?", `\?`, "*", onlyStar)

// exactPath returns what to send to the engine's archive routes to name one path and no other.
// Podman reads the path as a pattern: asked for r[1].log, it would return r1.log.
func (e *engine) exactPath(path string) string {
	if e.isPodman {
		return escapeWildcards.Replace(path)
	}
	return path
}
