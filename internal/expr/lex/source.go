// Package lex cuts SQL text into statements, and statements into the tokens that
// participle parses.
package lex

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits of one statement.
const (
	MaxBytes  = 32 << 20
	MaxTokens = 4_000_000
	MaxDepth  = 200 // of parentheses
)

// A Source is the text of a statement or expression, and its place in a script.
type Source struct {
	Text string
	// Line and Column count what precedes Text: whole lines, then characters.
	Line, Column int
	// Before is the end of what precedes Text on its first line.
	Before string
}

// An Error is a fault at one place in a Source.
type Error struct {
	Offset  int
	Message string
	Limit   bool // the text is too large or too deep, rather than malformed
}

func (e *Error) Error() string { return e.Message }

// Position returns the line and column of an offset in the script, counted from 1.
func (s Source) Position(offset int) (line, column int) {
	before := s.Text[:offset]
	start := strings.LastIndexByte(before, '\n') + 1
	column = utf8.RuneCountInString(before[start:]) + 1
	if start == 0 {
		column += s.Column
	}
	return s.Line + strings.Count(before, "\n") + 1, column
}

// Describe words an error with its line and column, and a caret under its place.
func (s Source) Describe(e *Error) string {
	const shown = 100 // characters on each side of the caret
	line, column := s.Position(e.Offset)
	before := s.Before + s.Text[:e.Offset]
	before = before[strings.LastIndexByte(before, '\n')+1:]
	after, _, _ := strings.Cut(s.Text[e.Offset:], "\n")
	left := []rune(printable(before[max(len(before)-utf8.UTFMax*shown, 0):]))
	if column-1 > shown {
		left = append([]rune("..."), left[max(len(left)-shown, 0):]...)
	}
	right := []rune(printable(after[:min(len(after), utf8.UTFMax*shown)]))
	if len(right) > shown {
		right = append(right[:shown], []rune("...")...)
	}
	return fmt.Sprintf("syntax error at line %d, column %d: %s\n%s\n%s^", line, column, e.Message,
		strings.TrimRight(string(left)+string(right), " "), strings.Repeat(" ", len(left)))
}

// printable keeps a line from moving the terminal's cursor.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
