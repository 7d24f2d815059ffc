package tes

import (
	"fmt"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// setSecrets reads a list such as "DB_PASSWORD=db,API_KEY". A name alone is both the variable's and the secret's.
func setSecrets(request *container.Request, value string) error {
	for _, item := range splitList(value) {
		variable, name, hasName := strings.Cut(item, "=")
		if !hasName {
			name = variable
		}
		variable = strings.TrimSpace(variable)
		if _, repeated := request.Secrets[variable]; repeated {
			return fmt.Errorf("the variable %q is given twice; keep one", shorten(variable))
		}

		if request.Secrets == nil {
			request.Secrets = map[string]string{}
		}
		request.Secrets[variable] = strings.TrimSpace(name)
	}
	return nil
}
