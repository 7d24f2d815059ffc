package service

import "strings"

// AllowedStorage returns the entries of storage.allow as they apply to the
// caller: the folders, buckets and web addresses that its requests may name.
func (s *Service) AllowedStorage(caller Caller) ([]string, error) {
	if err := caller.Authorize(ReadWork); err != nil {
		return nil, err
	}

	var allowed []string
	for _, entry := range s.parts.Config.Storage.Allow {
		allowed = append(allowed, strings.ReplaceAll(entry, "{owner}", caller.grant.Owner))
	}
	return allowed, nil
}
