package config

import (
	"fmt"
	"slices"
	"strings"
)

// An Error is everything that is wrong with a config.
type Error struct {
	File     string // empty if the config came from no file
	Problems []Problem
}

// A Problem is one broken rule.
type Problem struct {
	Path    string // such as tables[2].key; empty if it concerns the whole file
	Origin  string // such as "line 12" or "SILT_KAFKA_GROUP"; empty if unknown
	Message string
}

// String returns the problem as one line.
func (p Problem) String() string {
	text := p.Message
	if p.Path != "" {
		text = p.Path + ": " + text
	}
	if p.Origin != "" {
		text += " (" + p.Origin + ")"
	}
	return text
}

// Error lists the problems, one to a line.
func (e *Error) Error() string {
	name := e.File
	if name == "" {
		name = "config"
	}
	if len(e.Problems) == 1 {
		return fmt.Sprintf("%s: %s", name, e.Problems[0])
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s has %d problems:", name, len(e.Problems))
	for _, p := range e.Problems {
		fmt.Fprintf(&b, "\n  %s", p)
	}
	return b.String()
}

// A report gathers problems.
type report struct {
	problems []Problem
	origins  map[string]string // by path
	unread   []string          // paths whose values could not be decoded
}

// add records a problem, unless it only follows from a value that could not be
// decoded and was left zero.
func (r *report) add(path, format string, args ...any) {
	if !slices.ContainsFunc(r.unread, func(bad string) bool { return within(path, bad) }) {
		r.problems = append(r.problems, Problem{path, r.origin(path), fmt.Sprintf(format, args...)})
	}
}

// refuse records that the value at path could not be decoded.
func (r *report) refuse(path, format string, args ...any) {
	r.add(path, format, args...)
	r.unread = append(r.unread, path)
}

// origin returns where path, or the nearest section that holds it, was set.
func (r *report) origin(path string) string {
	for path != "" {
		if origin, ok := r.origins[path]; ok {
			return origin
		}
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
	return ""
}

func within(path, section string) bool {
	rest, ok := strings.CutPrefix(path, section)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func (r *report) err(file string) error {
	if len(r.problems) == 0 {
		return nil
	}
	return &Error{File: file, Problems: r.problems}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
