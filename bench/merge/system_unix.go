//go:build unix

package main

import (
	"time"

	"golang.org/x/sys/unix"
)

func flushDisk() { unix.Sync() }

// cpuTime returns what the process has used so far.
func cpuTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
