package agent

// This file has the rules for a request's user. The engine applies it, and docker_view.go gives it the staged files.

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
)

// newUnknownUserError is for a container whose user or group is a name that its image does not have.
func newUnknownUserError(t *task) error {
	return newOptionError(statusCannotExecute, fmt.Sprintf(
		"its user %q has a name that is not in the image's /etc/passwd or /etc/group; "+
			"use a name from there, or numbers such as 1000:1000", t.User))
}

// checkProcessUser refuses a plain process that asks for any user but the agent's.
// Another user could not reach its files, which are in the agent's private folder.
func checkProcessUser(t *task) error {
	if t.User == "" {
		return nil
	}
	name, group, hasGroup := strings.Cut(t.User, ":")
	if isAgentUser(name) && (!hasGroup || isAgentGroup(group)) {
		return nil
	}
	return newOptionError(statusCannotExecute, fmt.Sprintf(
		"it asks for the user %q, but a plain process can run only as its node's agent, which is %d:%d; "+
			"set user to that, or run it in an image", t.User, os.Geteuid(), os.Getegid()))
}

func isAgentUser(nameOrID string) bool {
	id := strconv.Itoa(os.Geteuid())
	account, err := user.LookupId(id)
	return nameOrID == id || err == nil && nameOrID == account.Username
}

func isAgentGroup(nameOrID string) bool {
	id := strconv.Itoa(os.Getegid())
	group, err := user.LookupGroupId(id)
	return nameOrID == id || err == nil && nameOrID == group.Name
}
