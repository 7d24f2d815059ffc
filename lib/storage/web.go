package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const mostRedirects = 10

// ErrRedirect marks a redirect that is not followed.
var ErrRedirect = errors.New("it redirects")

// IsWeb reports whether a name is an HTTP or HTTPS URL.
func IsWeb(name string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(name), "://")
	return scheme == "http" || scheme == "https"
}

// Redacted returns a name without the parts of a URL that may be secret.
func Redacted(name string) string {
	if u, err := url.Parse(name); err == nil && IsWeb(name) {
		return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	return name
}

// CheckWeb refuses an HTTP or HTTPS URL that the owner may not name.
func (a *Access) CheckWeb(owner, name string) error {
	u, err := url.Parse(name)
	if err != nil {
		return errors.New("it is not a well-formed URL")
	}
	// Servers differ in what they decode, and in what they take for a step up.
	again, _ := url.PathUnescape(u.Path)
	steps := strings.FieldsFunc(cmp.Or(again, u.Path), func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
	if slices.Contains(steps, "..") {
		return fmt.Errorf("%s must have no .. in it, to be within storage.allow", Redacted(name))
	}
	for _, entry := range a.allow {
		root, err := url.Parse(entry)
		if err != nil || !IsWeb(entry) || !applies(entry, owner) {
			continue
		}
		if origin(root) == origin(u) && within(strings.TrimSuffix(strings.ReplaceAll(root.Path, ownerField, owner), "/"), u.Path) {
			return nil
		}
	}
	return outside(Redacted(name))
}

func origin(u *url.URL) [3]string {
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])}
}

// Web makes a request with no body, and follows the redirects that stay within what the owner may name.
func (a *Access) Web(ctx context.Context, method, owner, name string) (*http.Response, error) {
	if err := a.CheckWeb(owner, name); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, name, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept-Encoding", "identity") // so that a compressed file stays as it is
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > mostRedirects {
			return fmt.Errorf("%w over %d times", ErrRedirect, mostRedirects)
		}
		if err := a.CheckWeb(owner, next.URL.String()); err != nil {
			return fmt.Errorf("%w, and %w", ErrRedirect, err)
		}
		return nil
	}}
	response, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL
	}
	return response, err
}

func (a *Access) webSize(ctx context.Context, owner, name string) (int64, error) {
	response, err := a.Web(ctx, http.MethodHead, owner, name)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, errors.New(response.Status)
	}
	return max(0, response.ContentLength), nil
}
