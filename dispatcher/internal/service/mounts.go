package service

import (
	"fmt"
	"path"

	"github.com/berth-dispatch/berth/lib/container"
)

// checkMounts refuses the mounts that a request's owner may not use. The request has its defaults.
func (s *Service) checkMounts(request *container.Request) error {
	if len(request.Mounts) == 0 {
		return nil
	}
	hasPlainProcess := s.hasPlainProcess(request)

	for i, requested := range request.Mounts {
		offered, err := s.parts.Config.MountFor(request.Owner, requested.Name)
		if err != nil {
			return invalidf(fmt.Sprintf("mounts[%d].name", i), "%v", err)
		}
		if hasPlainProcess && path.Clean(requested.Path) != path.Clean(offered.Path) {
			return invalidf(fmt.Sprintf("mounts[%d].path", i),
				"a plain process sees the mount %s only at %s, and not at %s; name the mount without a path, or run in an image",
				requested.Name, offered.Path, requested.Path)
		}
	}

	// Only now does every mount have a path, which the request's files must avoid.
	if problem := request.Check(); problem != nil {
		return AsError(problem)
	}
	return nil
}
