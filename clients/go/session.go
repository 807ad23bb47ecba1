package tensorwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	protocol     = 1
	defaultURL   = "http://127.0.0.1:7420"
	longestClose = 5 * time.Second
	// Two renewals in a row can then be lost.
	renewalsPerLease = 3
	// The server pauses the work of a client that it has not heard for 40 seconds.
	longestRenewal = 10 * time.Second
)

// Config says how to connect. Every field may be left out.
type Config struct {
	// URL is by default TENSORWIRE_URL, or else http://127.0.0.1:7420.
	URL string
	// Token is by default TENSORWIRE_TOKEN.
	Token string
	// DefaultFloat is the dtype of plain floats and of integer division; by default, Float32.
	DefaultFloat DType
	// Lease is how long the session outlives this program's last word; by default, 30 minutes.
	Lease time.Duration
	// RetryFor is how long to keep trying a server that is out of reach or overloaded; by default, 10 s.
	RetryFor time.Duration
	// Copies is for an input on another device than its op: "silent" by default, "warn" or "refuse".
	Copies string
	// Fallback is for an op or dtype that its device lacks: "cpu" by default, or "refuse".
	Fallback string
	// HTTPClient is by default [http.DefaultClient].
	HTTPClient *http.Client
}

// Session is a connection to a server. Its own scope holds what should last until it is closed.
type Session struct {
	*Scope
}

// Stats is what a session has used.
type Stats struct {
	// RoundTrips leaves out those of [Session.Stats].
	RoundTrips  int64
	LiveTensors int64
	BytesInUse  int64
	// KernelsCompiled counts for the whole server.
	KernelsCompiled int64
}

// Connect opens a session. The context covers only the opening.
func Connect(ctx context.Context, config Config) (*Session, error) {
	setting := func(given, variable string) string {
		return strings.TrimSpace(cmp.Or(given, os.Getenv(variable)))
	}
	transport, err := newTransport(
		cmp.Or(setting(config.URL, "TENSORWIRE_URL"), defaultURL),
		setting(config.Token, "TENSORWIRE_TOKEN"),
		cmp.Or(config.HTTPClient, http.DefaultClient),
		cmp.Or(config.RetryFor, 10*time.Second),
	)
	if err != nil {
		return nil, err
	}
	fields := map[string]any{"protocols": []int{protocol}, "default_float": cmp.Or(config.DefaultFloat, Float32)}
	// The key makes a second attempt give the session of the first.
	fields["key"] = fmt.Sprintf("%x-%x", rand.Uint64(), rand.Uint64())
	if config.Lease != 0 {
		fields["lease"] = config.Lease.Seconds()
	}
	for name, policy := range map[string]string{"copies": config.Copies, "fallback": config.Fallback} {
		if policy != "" {
			fields[name] = policy
		}
	}
	var opened struct {
		Session string  `msgpack:"session"`
		Lease   float64 `msgpack:"lease"`
		Slots   int     `msgpack:"prepared_slots"`
		Tasks   int     `msgpack:"tasks"`
	}
	if err := transport.post(ctx, request{path: "/v1/sessions", brief: true}, fields, &opened); err != nil {
		return nil, err
	}
	transport.isTask = opened.Tasks > 1
	channel := newChannel(transport, "/v1/sessions/"+url.PathEscape(opened.Session), opened.Slots)
	go channel.keepAlive(time.Duration(opened.Lease * float64(time.Second)))
	return &Session{&Scope{channel: channel}}, nil
}

// keepAlive renews the lease until the session ends.
func (c *channel) keepAlive(lease time.Duration) {
	for {
		select {
		case <-c.alive.Done():
			return
		case <-time.After(min(max(lease/renewalsPerLease, 50*time.Millisecond), longestRenewal)):
		}
		ctx, cancel := context.WithTimeout(c.alive, longWait)
		_, err := c.transport.repeat(ctx, request{method: "POST", path: c.path + "/lease", brief: true})
		cancel()
		if errors.Is(err, ErrSessionLost) {
			return
		}
	}
}

// Sync waits for all queued work, and returns the errors that no other call has returned, joined.
func (s *Session) Sync(ctx context.Context) error {
	s.channel.Lock()
	defer s.channel.Unlock()
	return s.channel.sync(ctx)
}

func (c *channel) sync(ctx context.Context) error {
	_, err := c.ask(ctx, &command{fields: []any{"sync"}})
	if ctx.Err() != nil || errors.Is(err, ErrUnavailable) {
		return err
	}
	all := slices.Concat(c.unreported, c.failedSteps, []error{err})
	if c.unkept > 0 {
		all = append(all, errorf(ErrAborted, "%d further commands failed", c.unkept))
	}
	c.unreported, c.failedSteps, c.unkept = nil, nil, 0
	return joined(all)
}

// Stats waits for all queued work, then counts.
func (s *Session) Stats(ctx context.Context) (Stats, error) {
	c := s.channel
	c.Lock()
	defer c.Unlock()
	// The server writes numbers past 2^32 as floats.
	var counts map[string]float64
	if err := c.query(ctx, &counts, "stats"); err != nil {
		return Stats{}, err
	}
	c.roundTrips--
	return Stats{
		RoundTrips:      c.roundTrips,
		LiveTensors:     int64(counts["live_tensors"]),
		BytesInUse:      int64(counts["bytes_in_use"]),
		KernelsCompiled: int64(counts["kernels_compiled"]),
	}, nil
}

// Close stops queued work and frees all that the session holds. It waits at most five seconds.
// A session that has kept or attached variables first waits for its work, however long that takes.
func (s *Session) Close() error {
	c := s.channel
	c.Lock()
	var unfinished error
	if c.isSharing && !c.closed {
		unfinished = c.sync(context.Background())
	}
	// A session that a refused batch has ended is still on the server.
	wasOpen := !c.closed
	c.closed = true
	c.end(errorf(ErrSessionLost, "the session is closed; open a new one with Connect"))
	c.Unlock()
	if !wasOpen {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestClose)
	defer cancel()
	_, err := c.transport.repeat(ctx, request{method: "DELETE", path: c.path, brief: true})
	if errors.Is(err, ErrSessionLost) {
		return unfinished
	}
	return cmp.Or(unfinished, err)
}
