package status

import "runtime/debug"

// release is set by the linker in a release build.
var release string

// Version returns the release that this binary is, or else the version that Go
// derived from the commit it was built at.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
