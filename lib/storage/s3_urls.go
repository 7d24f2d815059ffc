package storage

import (
	"net/url"
	"regexp"
	"strings"
)

// s3Host matches the host names of Amazon S3's API, in lower case. It captures the bucket, which
// is absent from a path-style URL. Websites and access points are other services, and do not match.
var s3Host = regexp.MustCompile(`^(?:([a-z0-9][a-z0-9._-]*)\.)?` +
	`s3(?:-fips|-accelerate|-external-1)?(?:\.dualstack)?` +
	`(?:[.-][a-z]{2,4}(?:-[a-z]+)+-[0-9]+)?` + // the region
	`\.amazonaws\.com(?:\.cn)?\.?(?::443)?$`)

// parseS3URL returns the object that an HTTPS URL of Amazon S3 names. A URL with a query is not
// such a name: it is presigned or asks for one version, and is only of use as it stands.
func parseS3URL(name string) (Location, bool) {
	scheme, rest, _ := strings.Cut(name, "://")
	if !strings.EqualFold(scheme, "https") || strings.ContainsAny(rest, "?#") {
		return Location{}, false
	}
	host, escapedKey, _ := strings.Cut(rest, "/")
	match := s3Host.FindStringSubmatch(strings.ToLower(host))
	if match == nil {
		return Location{}, false
	}

	bucket := match[1]
	if bucket == "" {
		bucket, escapedKey, _ = strings.Cut(escapedKey, "/")
	}
	l := Location{Bucket: bucket, Path: unescapeIfValid(escapedKey)}
	if strings.Contains(escapedKey, "+") {
		l.spacedPath = unescapeIfValid(strings.ReplaceAll(escapedKey, "+", " "))
	}
	return l, true
}

// unescapeIfValid decodes a URL's path. Some workflow engines do not escape their paths, so one
// with a bare "%" is taken as it is.
func unescapeIfValid(path string) string {
	unescaped, err := url.PathUnescape(path)
	if err != nil {
		return path
	}
	return unescaped
}

// escapeKey encodes a key for an HTTPS URL, in a way that S3 and [parseS3URL] read alike.
func escapeKey(key string) string {
	escaped := (&url.URL{Path: key}).EscapedPath()
	return strings.ReplaceAll(escaped, "+", "%2B")
}

// withSpaces returns the object that l names if each "+" in its URL stands for a space.
func (l Location) withSpaces() Location {
	l.Path = l.spacedPath
	l.spacedPath = ""
	return l
}

// IsS3 reports whether a name is an S3 object or folder: an s3:// URL, or an HTTPS URL of Amazon S3
// that has no query. The second kind is also a web URL.
func IsS3(name string) bool {
	_, isHTTPS := parseS3URL(name)
	return isHTTPS || strings.HasPrefix(name, "s3://")
}
