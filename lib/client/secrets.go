package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// SetSecret creates a secret, or replaces its value. Attempts that start afterwards get the
// new value. An empty owner means the owner of the token, and only an admin may name another.
func (c *Client) SetSecret(ctx context.Context, owner, name, value string) (api.Secret, error) {
	path, err := secretPath(owner, name)
	if err != nil {
		return api.Secret{}, err
	}
	// This cannot be left to the dispatcher, because encoding would silently replace bytes that are not UTF-8.
	if err := container.CheckSecretValue(value); err != nil {
		return api.Secret{}, err
	}
	data, err := json.Marshal(api.SecretValue{Value: value})
	if err != nil {
		return api.Secret{}, err
	}

	body, err := c.send(ctx, http.MethodPut, path, nil, data)
	if err != nil {
		return api.Secret{}, err
	}
	return decodeAndClose[api.Secret](body)
}

// Secrets lists an owner's secrets, without their values. If owner is empty, a user gets
// its own, and an admin gets everyone's.
func (c *Client) Secrets(ctx context.Context, owner string) (api.Secrets, error) {
	return get[api.Secrets](ctx, c, "/secrets", secretOwnerQuery(owner))
}

// DeleteSecret deletes a secret. A container that names it, and has yet to start, fails with
// [container.OutcomeSecretError] when its turn comes. The owner is as for [Client.SetSecret].
func (c *Client) DeleteSecret(ctx context.Context, owner, name string) error {
	path, err := secretPath(owner, name)
	if err != nil {
		return err
	}
	body, err := c.send(ctx, http.MethodDelete, path, nil, nil)
	if err != nil {
		return err
	}
	return body.Close()
}

// DeleteUnreadableSecrets is the way out when the key to the secrets is lost. It deletes the
// secrets of every owner, and returns them, so that they can be set again under a new key.
// It needs the role [api.Admin], and is refused if the leader has the right key.
func (c *Client) DeleteUnreadableSecrets(ctx context.Context) (api.Secrets, error) {
	body, err := c.send(ctx, http.MethodDelete, "/secrets?unreadable=true", nil, nil)
	if err != nil {
		return api.Secrets{}, err
	}
	return decodeAndClose[api.Secrets](body)
}

// secretPath checks the name first, since one that is empty or ".." would lead to another route.
func secretPath(owner, name string) (string, error) {
	if problem := container.CheckSecretName("name", name); problem != nil {
		return "", problem
	}
	return withQuery("/secrets/"+name, secretOwnerQuery(owner)), nil
}

func secretOwnerQuery(owner string) url.Values {
	if owner == "" {
		return nil
	}
	return url.Values{"owner": {owner}}
}
