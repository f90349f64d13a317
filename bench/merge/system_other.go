//go:build !unix

package main

import "time"

func flushDisk() {}

// cpuTime is not measured on this system.
func cpuTime() time.Duration { return 0 }
