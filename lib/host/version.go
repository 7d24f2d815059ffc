package host

import "runtime/debug"

// release is the version of a release build. "make dist" sets it with the linker's -X flag.
var release string

// Version returns the version of this program. That is the release's version if it was built by
// "make dist", and otherwise the module version that Go recorded, which may be "(devel)".
func Version() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return "(unknown)"
}
