package avro

import (
	"encoding/base64"
	"errors"
	"strconv"

	"github.com/silt/silt/internal/decode/jsonscan"
	"github.com/silt/silt/internal/decode/scalar"
)

// maxJSONBytes bounds a rewritten value, which long names can make far larger than its datum.
const maxJSONBytes = 256 << 20

var errTooLarge = errors.New("a nested Avro value expands to over 256 MiB")

func label(name string) string { return string(jsonscan.AppendString(nil, name)) + ":" }

// AppendJSON rewrites a value as Kafka Connect's JSON, losing nothing.
func (c *Cursor) AppendJSON(out []byte, s *Schema) []byte {
	if !c.Present(s) {
		return append(out, "null"...)
	}
	return c.AppendPresent(out, s)
}

// AppendPresent is AppendJSON for a value for which Present has been called.
func (c *Cursor) AppendPresent(out []byte, s *Schema) []byte {
	switch s.kind {
	case null:
		return append(out, "null"...)
	case boolean:
		return strconv.AppendBool(out, c.boolean())
	case integer:
		return strconv.AppendInt(out, c.long(), 10)
	case float:
		return scalar.AppendFloatJSON(out, c.float(), 32)
	case double:
		return scalar.AppendFloatJSON(out, c.double(), 64)
	case text:
		return jsonscan.AppendString(out, c.bytes())
	case enum:
		return jsonscan.AppendString(out, c.symbol(s))
	case blob:
		return appendBase64(out, c.bytes())
	case fixed:
		return appendBase64(out, c.take(int64(s.size)))
	case union:
		return c.appendBranch(out, s)
	}
	if s.link {
		s = s.items
	}
	if len(out) > maxJSONBytes {
		c.fail(errTooLarge)
	}
	if !c.enter(len(s.members)) {
		return out
	}
	defer c.leave()
	if s.kind == record {
		return c.appendRecord(out, s)
	}
	return c.appendItems(out, s)
}

func appendBase64(out, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(out, '"'), b), '"')
}

func (c *Cursor) appendBranch(out []byte, s *Schema) []byte {
	i := c.index(len(s.members))
	switch {
	case i < 0:
		return out
	case s.labels == nil || s.members[i].kind == null:
		return c.AppendJSON(out, s.members[i])
	}
	return append(c.AppendJSON(append(append(out, '{'), s.labels[i]...), s.members[i]), '}')
}

func (c *Cursor) appendRecord(out []byte, s *Schema) []byte {
	out = append(out, '{')
	for i, field := range s.members {
		if i > 0 {
			out = append(out, ',')
		}
		out = c.AppendJSON(append(out, s.labels[i]...), field)
	}
	return append(out, '}')
}

func (c *Cursor) appendItems(out []byte, s *Schema) []byte {
	opener, closer := byte('['), byte(']')
	if s.kind == dictionary {
		opener, closer = '{', '}'
	}
	out = append(out, opener)
	for left, n := int64(0), 0; c.more(&left); n++ {
		if len(out) > maxJSONBytes {
			c.fail(errTooLarge)
		}
		if n > 0 {
			out = append(out, ',')
		}
		switch {
		case s.kind == dictionary:
			out = c.AppendJSON(append(jsonscan.AppendString(out, c.bytes()), ':'), s.items)
		case s.pairs:
			out = c.AppendJSON(append(out, '['), s.items.members[0])
			out = append(c.AppendJSON(append(out, ','), s.items.members[1]), ']')
		default:
			out = c.AppendJSON(out, s.items)
		}
	}
	return append(out, closer)
}
