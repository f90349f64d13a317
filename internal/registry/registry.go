// Package registry fetches and caches the schemas that records name by id, from
// a Confluent-compatible registry or from Apicurio's own API.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// Options says where a registry is and how its ids are framed.
type Options struct {
	URL                string // several may be given, between commas; they are tried in turn
	Username, Password string
	TLS                *tls.Config
	Framing            string            // Confluent if empty
	Transport          http.RoundTripper // replaces the network, and TLS with it
}

// A Schema is a registered schema with all that it refers to. It is immutable.
type Schema struct {
	Language   Language
	Text       string
	References []Reference
}

// A Reference is a schema that another one uses under a name.
type Reference struct {
	Name   string
	Schema *Schema
}

// Language is the language a schema is written in.
type Language string

// The languages.
const (
	Avro     Language = "AVRO"
	Protobuf Language = "PROTOBUF"
	JSON     Language = "JSON"
)

// ErrNotFound means that the registry answered, and has no such schema.
var ErrNotFound = errors.New("not in the schema registry")

const (
	requestTimeout = 30 * time.Second
	// missTTL spares the registry a request for each record of a run of bad ones.
	missTTL   = 10 * time.Second
	maxMisses = 1024
)

// A Client is safe for concurrent use.
type Client struct {
	bases              []*url.URL
	username, password string
	framing            string
	http               *http.Client

	mu      sync.Mutex // never held during a request
	schemas map[ID]*Schema
	misses  map[ID]time.Time
}

// New returns a client. It makes no request.
func New(o Options) (*Client, error) {
	c := &Client{
		username: o.Username, password: o.Password, framing: o.Framing,
		http:    &http.Client{Transport: o.Transport, Timeout: requestTimeout},
		schemas: map[ID]*Schema{}, misses: map[ID]time.Time{},
	}
	switch o.Framing {
	case "", Confluent, Apicurio, Apicurio2:
	default:
		return nil, fmt.Errorf("framing %q is unknown: use %s, %s or %s", o.Framing, Confluent, Apicurio, Apicurio2)
	}
	for text := range strings.SplitSeq(o.URL, ",") {
		base, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
		if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
			// The text may hold a password, so it is not repeated.
			return nil, errors.New("the schema registry's URL must look like http://host:8081 or https://host")
		}
		if base.User != nil && c.username == "" {
			c.username = base.User.Username()
			c.password, _ = base.User.Password()
		}
		base.User = nil
		c.bases = append(c.bases, base)
	}
	if o.Transport == nil {
		c.http.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS, IdleConnTimeout: time.Minute}
	}
	return c, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Schema returns the schema with the given id. An outage is a fault.Transient.
func (c *Client) Schema(ctx context.Context, id ID) (*Schema, error) {
	c.mu.Lock()
	s := c.schemas[id]
	missed, ok := c.misses[id]
	c.mu.Unlock()
	if s != nil {
		return s, nil
	}
	if ok && time.Since(missed) < missTTL {
		return nil, fmt.Errorf("schema %v: %w", id, ErrNotFound)
	}

	s, err := (&fetch{Client: c, seen: map[string]*Schema{}}).schema(ctx, id)
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(err, ErrNotFound) {
		if len(c.misses) >= maxMisses {
			clear(c.misses)
		}
		c.misses[id] = time.Now()
	}
	if err != nil {
		return nil, fmt.Errorf("schema %v: %w", id, err)
	}
	c.schemas[id] = s
	return s, nil
}

// Ping checks that the registry answers and accepts the credentials.
func (c *Client) Ping(ctx context.Context) error {
	api, path := confluentAPI, "/schemas/types"
	if c.framing == Apicurio || c.framing == Apicurio2 {
		api, path = apicurioAPI, "/system/info"
	}
	_, err := c.get(ctx, api, path)
	return err
}
