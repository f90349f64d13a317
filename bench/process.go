package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A usage is what one run of a program took.
type usage struct {
	wall, cpu time.Duration
	memory    int64 // the most anonymous memory seen, which leaves out mapped index pages
	stdout    string
}

// measure runs a command to its end, with nothing left to write from earlier ones.
func measure(cmd *exec.Cmd, started func()) (usage, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	syscall.Sync()
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return usage{}, err
	}
	if started != nil {
		go started()
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	var u usage
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-tick:
			u.memory = max(u.memory, anonymousBytes(cmd.Process.Pid))
		case err := <-done:
			if err != nil {
				return u, fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, stderr.String())
			}
			u.wall, u.cpu, u.stdout = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), stdout.String()
			return u, nil
		}
	}
}

// procFields returns the words of a file in /proc that follow a marker, or none
// if the process has ended.
func procFields(pid int, file, marker string) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(text), marker)
	return strings.Fields(rest)
}

func number(fields []string, i int) int64 {
	if i >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseInt(fields[i], 10, 64)
	return n
}

func anonymousBytes(pid int) int64 { return number(procFields(pid, "status", "RssAnon:"), 0) << 10 }

// cpuTime returns the processor time that a running process has had.
func cpuTime(pid int) time.Duration {
	const userTicks, systemTicks, tick = 11, 12, 10 * time.Millisecond
	fields := procFields(pid, "stat", ") ")
	return time.Duration(number(fields, userTicks)+number(fields, systemTicks)) * tick
}
