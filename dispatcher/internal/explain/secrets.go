package explain

import (
	"fmt"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
)

const (
	// SecretsKeyFix is what to do when a dispatcher lacks the key of the stored secrets.
	SecretsKeyFix = "copy the key file from the dispatcher that stored the secrets, which needs no restart; " +
		"if the key is lost, run berth secret delete --unreadable and set each secret again"

	// SecretsAreReadable refuses to delete secrets as unreadable.
	SecretsAreReadable = "the leader can decrypt every stored secret, so none was deleted; " +
		"if another dispatcher lacks the key, copy the leader's key file to it"
)

// SecretsKeyMissing says that there are secrets, but no key file.
func SecretsKeyMissing(file string) string {
	return fmt.Sprintf("the dispatcher cannot decrypt secrets, because its key file %s is missing", file)
}

// SecretsKeyUnreadable says that there are secrets, and a key file that cannot be used.
func SecretsKeyUnreadable(file string, err error) string {
	return fmt.Sprintf("the dispatcher cannot decrypt secrets, because its key file %s cannot be read (%v)", file, err)
}

// SecretsKeyWrong says that the key file has another key than that of the stored secrets.
func SecretsKeyWrong(file string) string {
	return fmt.Sprintf("the dispatcher cannot decrypt secrets, because they were encrypted with another key than the one in %s", file)
}

// NoFirstSecretsKey says that there are no secrets yet, and that the key for the first can be neither read nor made.
func NoFirstSecretsKey(file string, err error) string {
	return fmt.Sprintf("the dispatcher cannot encrypt secrets, because it cannot use the key file %s (%v); "+
		"an operator must put the output of openssl rand -base64 32 in it, or let the dispatcher create it", file, err)
}

// SecretsKeyWarning is the warning for a dispatcher that has lacked the key since a time.
func SecretsKeyWarning(fault string, since time.Time) api.Warning {
	return api.Warning{
		Code:    api.WarningSecretsKey,
		Message: fault + "; while it leads, work that needs a secret is refused or fails, and other work is not affected",
		Fix:     SecretsKeyFix,
		Since:   since.UTC(),
	}
}

// SecretDeleted is the outcome of a container that names a secret which no longer exists.
func SecretDeleted(name string) string {
	return fmt.Sprintf("its secret %q was deleted before it started; run berth secret set %s, and then run it again", name, name)
}

// SecretDamaged is the outcome of a container whose secret cannot be decrypted with the right key.
func SecretDamaged(name string) string {
	return fmt.Sprintf("its secret %q cannot be decrypted, because the database's copy is damaged; "+
		"run berth secret set %s, and then run it again", name, name)
}
