package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

const maxRedirects = 10

// ErrRedirect is wrapped by the error from [Access.Web] when it refuses to follow a redirect: one that
// leads outside storage.allow, or one too many. Retrying will not help. Test for it with [errors.Is].
var ErrRedirect = errors.New("it redirects")

// IsWeb reports whether a name has the scheme http or https, in upper or lower case.
func IsWeb(name string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(name), "://")
	return scheme == "http" || scheme == "https"
}

// Redacted returns a name that is safe to log or to show to other users. From a web URL it removes the
// user name, password, query and fragment, where credentials often are. Any other name, and a URL that
// cannot be parsed, is returned as it is.
func Redacted(name string) string {
	u, err := url.Parse(name)
	if err != nil || !IsWeb(name) {
		return name
	}
	redacted := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	return redacted.String()
}

// CheckWeb returns an error unless storage.allow permits an HTTP or HTTPS URL to the owner. The URL must
// have the scheme, host and port of an entry, and a path under the entry's. CheckWeb makes no request.
func (a *Access) CheckWeb(owner, name string) error {
	u, err := url.Parse(name)
	if err != nil {
		return errors.New("it is not a well-formed URL") // The error from Parse would repeat any secret in it.
	}
	if mayLeadToParent(u.Path) {
		return fmt.Errorf("%s must have no .. in it, to be within storage.allow", Redacted(name))
	}

	for _, entry := range a.allow {
		root, err := url.Parse(entry)
		if err != nil || !IsWeb(entry) || !entryAppliesTo(entry, owner) {
			continue
		}
		rootPath := strings.TrimSuffix(strings.ReplaceAll(root.Path, ownerPlaceholder, owner), "/")
		if originOf(root) == originOf(u) && isWithin(rootPath, u.Path) {
			return nil
		}
	}
	return notAllowedError(Redacted(name))
}

// mayLeadToParent reports whether some server could find a ".." element in a path that has already been
// unescaped once. Some servers unescape twice, and some end an element at a backslash or a semicolon.
func mayLeadToParent(path string) bool {
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	elements := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
	return slices.Contains(elements, "..")
}

// An origin identifies a web server, in a form that can be compared.
type origin struct{ scheme, host, port string }

func originOf(u *url.URL) origin {
	port := u.Port()
	if port == "" {
		defaultPorts := map[string]string{"http": "80", "https": "443"}
		port = defaultPorts[u.Scheme]
	}
	return origin{scheme: u.Scheme, host: strings.ToLower(u.Hostname()), port: port}
}

// Web sends a request with no body, such as a GET or a HEAD, to a URL that the owner may use. It follows
// up to ten redirects, each of which must also pass [Access.CheckWeb]. As with [http.Client.Do], a status
// such as 404 is not an error, and the caller must close the response's body.
func (a *Access) Web(ctx context.Context, method, owner, name string) (*http.Response, error) {
	return a.WebWithHeader(ctx, method, owner, name, nil)
}

// webTransport is like [http.DefaultTransport], but notices an HTTP/2 connection that has gone
// silent. Cancelling a request does not close such a connection, so every retry would use it again.
var webTransport = sync.OnceValue(func() http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport
	}
	transport := standard.Clone()
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second}
	return transport
})

// WebWithHeader is [Access.Web] for a request with header fields of its own, such as Range.
func (a *Access) WebWithHeader(ctx context.Context, method, owner, name string, header http.Header) (*http.Response, error) {
	if err := a.CheckWeb(owner, name); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, name, nil)
	if err != nil {
		return nil, err
	}
	// Without this, net/http could decompress a .gz file, and the container would get other bytes.
	request.Header.Set("Accept-Encoding", "identity")
	maps.Copy(request.Header, header)

	client := http.Client{Transport: webTransport(), CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return fmt.Errorf("%w over %d times", ErrRedirect, maxRedirects)
		}
		if err := a.CheckWeb(owner, next.URL.String()); err != nil {
			return fmt.Errorf("%w, and %w", ErrRedirect, err)
		}
		return nil
	}}
	response, err := client.Do(request)
	// A url.Error prints the whole URL, whose query may be secret.
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return response, urlErr.Err
	}
	return response, err
}

func (a *Access) measureWeb(ctx context.Context, owner, name string) (Measurement, error) {
	response, err := a.Web(ctx, http.MethodHead, owner, name)
	if err != nil {
		return Measurement{}, err
	}
	defer response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return Measurement{}, errors.New(response.Status)
	}
	size := max(0, response.ContentLength) // ContentLength is -1 if it is unknown.
	return Measurement{Size: size, Cacheable: isCacheable(response)}, nil
}

// isCacheable reports whether a web page has a validator, and its server allows it to be kept.
func isCacheable(response *http.Response) bool {
	header := response.Header
	etag := header.Get("ETag")
	hasStrongETag := etag != "" && !strings.HasPrefix(etag, "W/")
	hasSizeAndTime := response.ContentLength >= 0 && header.Get("Last-Modified") != ""

	cacheControl := strings.ToLower(strings.Join(header.Values("Cache-Control"), ","))
	forbidden := strings.Contains(cacheControl, "no-store") || slices.Contains(header.Values("Vary"), "*")
	return (hasStrongETag || hasSizeAndTime) && !forbidden
}
