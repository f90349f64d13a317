package lex

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// A Splitter cuts a script at the semicolons outside quotes and comments. It
// hands over each statement as soon as it ends, so it can serve a prompt.
type Splitter struct {
	r    *bufio.Reader
	next Source // the place of the next statement
	text []byte // of that statement, so far

	quote    byte // the open quote, or '\n' within a line comment
	escapes  bool // the latest quote opened an E'' string
	comments int  // open block comments
	previous byte // the byte before, unless that completed a pair
}

// NewSplitter returns a Splitter of the script in r.
func NewSplitter(r io.Reader) *Splitter { return &Splitter{r: bufio.NewReader(r)} }

// Pending reports whether a statement has begun and not yet ended.
func (s *Splitter) Pending() bool { return Start(string(s.text)) < len(s.text) }

// Next returns the next statement that is not empty, without its semicolon, or
// io.EOF. The last statement needs no semicolon.
func (s *Splitter) Next() (Source, error) {
	for {
		c, err := s.r.ReadByte()
		ended := errors.Is(err, io.EOF)
		switch {
		case err != nil && !ended:
			return Source{}, err
		case ended || s.ends(c):
			if source := s.cut(); Start(source.Text) < len(source.Text) {
				return source, nil
			} else if ended {
				return Source{}, io.EOF
			}
		case len(s.text) == MaxBytes:
			source := s.cut()
			line, _ := source.Position(Start(source.Text))
			return Source{}, &Error{Message: fmt.Sprintf("line %d: %s", line, tooLong), Limit: true}
		default:
			s.text = append(s.text, c)
		}
	}
}

func (s *Splitter) cut() Source {
	source := s.next
	source.Text = string(s.text)
	if source.Line == 0 && source.Column == 0 {
		source.Text = strings.TrimPrefix(source.Text, "\uFEFF")
	}
	line, column := source.Position(len(source.Text))
	before := source.Before + source.Text[max(len(source.Text)-1000, 0):] + ";"
	s.next = Source{Line: line - 1, Column: column, Before: before[max(len(before)-1000, 0):]}
	s.text = s.text[:0]
	return source
}

// ends follows the script by one byte, and reports whether that ends a statement.
func (s *Splitter) ends(c byte) bool {
	pair := string([]byte{s.previous, c})
	s.previous = c
	switch {
	case s.quote == '\'' && s.escapes && pair[0] == '\\':
		s.previous = 0
	case s.quote != 0:
		if c == s.quote || s.quote == '\n' && c == '\r' {
			s.quote = 0
		}
	case pair == "/*":
		s.comments, s.previous = s.comments+1, 0
	case s.comments > 0:
		if pair == "*/" {
			s.comments, s.previous = s.comments-1, 0
		}
	case pair == "--":
		s.quote = '\n'
	case pair == "''": // a doubled quote: the same string goes on
		s.quote = c
	case c == '\'' || c == '"' || c == '`':
		beforePrefix, _ := utf8.DecodeLastRune(s.text[:max(len(s.text)-1, 0)])
		s.quote, s.escapes = c, pair[0]|' ' == 'e' && !inWord(beforePrefix)
	default:
		return c == ';'
	}
	return false
}
