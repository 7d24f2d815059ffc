package container

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth-dispatch/berth/lib/document"
)

// MaxSecretBytes is the size of the largest value that a secret may have.
const MaxSecretBytes = 64 << 10

// maxSecrets is how many secrets one request may name.
const maxSecrets = 100

var secretNamePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// CheckSecretName returns an error about the given field unless name can be the name of a secret.
// The error does not quote the name, since a common mistake is to give the value in its place.
func CheckSecretName(field, name string) *document.Error {
	const maxLength = 128
	if len(name) <= maxLength && secretNamePattern.MatchString(name) {
		return nil
	}
	return document.Errorf(field, "it is not the name of a secret; write one such as db-password, of 1 to %d letters, "+
		"digits, underscores, dots and hyphens, which does not begin with a dot or a hyphen", maxLength)
}

// CheckSecretValue returns an error unless a value can be stored as a secret, and
// put in an environment variable. The error never quotes the value.
func CheckSecretValue(value string) error {
	switch {
	case value == "":
		return errors.New("the value is empty; a secret needs at least one character")
	case len(value) > MaxSecretBytes:
		return fmt.Errorf("the value is larger than the limit of %s", Bytes(MaxSecretBytes))
	case strings.ContainsRune(value, 0):
		return errors.New("the value has a NUL byte, which an environment variable cannot hold; encode it first, as with base64")
	case !utf8.ValidString(value):
		return errors.New("the value is not UTF-8 text; encode it first, as with base64")
	default:
		return nil
	}
}

// CheckSecrets returns an error about the given field unless each key can be an
// environment variable and each value is the name of a secret. There may be at most 100.
func CheckSecrets(field string, secrets map[string]string) *document.Error {
	if len(secrets) == 0 {
		return nil
	}
	if problem := checkCount(field, len(secrets), maxSecrets); problem != nil {
		return problem
	}
	for _, variable := range slices.Sorted(maps.Keys(secrets)) {
		problem := firstProblem(
			checkSecretVariable(field, variable),
			CheckSecretName(field+"."+variable, secrets[variable]),
		)
		if problem != nil {
			return problem
		}
	}
	return nil
}

func checkSecretVariable(field, variable string) *document.Error {
	switch variable {
	case "BERTH_CONTAINER_ID", "BERTH_INDEX", "BERTH_ATTEMPT", "BERTH_SCRATCH":
		return document.Errorf(field, "berth sets %s itself; choose another variable", variable)
	}
	if variable == "" || strings.Contains(variable, "=") {
		return document.Errorf(field, `the name of a variable must not be empty or contain "="`)
	}
	return CheckName(field, variable)
}

func (r *Request) checkSecrets() *document.Error {
	if len(r.Secrets) == 0 {
		return nil
	}
	if problem := CheckSecrets("secrets", r.Secrets); problem != nil {
		return problem
	}
	for _, variable := range slices.Sorted(maps.Keys(r.Secrets)) {
		if r.SetsEnv(variable) {
			return document.Errorf("secrets."+variable, "env sets this variable too; remove one or the other")
		}
	}
	return nil
}

// SetsEnv reports whether a variable is in the Env of the request, or of any of its executors.
func (r *Request) SetsEnv(variable string) bool {
	return slices.ContainsFunc(r.Commands(), func(e Executor) bool {
		_, isSet := e.Env[variable]
		return isSet
	})
}
