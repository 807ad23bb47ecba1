package tensorwire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	msgpackType = "application/msgpack"
	bytesType   = "application/octet-stream"
)

const (
	firstPause = 2 * time.Millisecond
	// longestPause is also the server's Retry-After.
	longestPause = time.Second
	// A connection that lasted this long was cut for its silence, as proxies do, and is no outage.
	longWait = 20 * time.Second
	// A wrong address should fail sooner than a session that has work to lose.
	retryBrieflyFor = time.Second
	// A server that has said it is restarting may take this long to save sessions and start again.
	retryRestartFor = 5 * time.Minute
)

// transport makes HTTP requests, and turns their failures into an [Error].
type transport struct {
	client   *http.Client
	base     *url.URL
	token    string
	retryFor time.Duration
	// isTask says that the server is one of a cluster.
	isTask bool
}

type request struct {
	method, path string
	body         []byte
	// raw says that the body, or else the reply, is a tensor's bytes.
	raw bool
	// brief caps the retries at retryBrieflyFor.
	brief bool
}

func newTransport(address, token string, client *http.Client, retryFor time.Duration) (*transport, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Hostname() == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, errorf(ErrInvalidArgument, "needs a URL such as %s, got %q", defaultURL, address)
	}
	if strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errorf(ErrInvalidArgument, "the token must be one line of printable text")
	}
	return &transport{client: client, base: base, token: token, retryFor: retryFor}, nil
}

// repeat sends a request that is safe to send twice, until the server answers or seems gone.
func (t *transport) repeat(ctx context.Context, r request) ([]byte, error) {
	patience := t.retryFor
	if r.brief {
		patience = min(patience, retryBrieflyFor)
	}
	var pause time.Duration
	var failingSince time.Time
	for {
		start := time.Now()
		reply, err := t.send(ctx, r)
		if !isPassing(err) {
			return reply, err
		}
		var network *net.OpError
		neverConnected := errors.As(err, &network) && network.Op == "dial"
		// When one task dies, mpiexec kills the rest, and nobody is left to say so.
		if t.isTask && errors.Is(err, syscall.ECONNREFUSED) {
			patience = min(patience, retryBrieflyFor)
		}
		if failingSince.IsZero() || (time.Since(start) > longWait && !neverConnected) {
			pause, failingSince = 0, time.Now()
		}
		isRestart := errors.Is(err, ErrRestarting)
		if isRestart && !r.brief && !t.isTask {
			patience = max(patience, retryRestartFor)
		}
		if isRestart || errors.Is(err, ErrOverloaded) {
			pause = longestPause
		}
		if time.Since(failingSince)+pause >= patience {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		pause = min(max(2*pause, firstPause), longestPause)
	}
}

// post is repeat for a request with msgpack both ways.
func (t *transport) post(ctx context.Context, r request, fields, into any) (err error) {
	r.method = "POST"
	if r.body, err = encode(fields); err != nil {
		return err
	}
	reply, err := t.repeat(ctx, r)
	if err != nil {
		return err
	}
	return decode(reply, into)
}

// isPassing reports whether the same request may succeed later.
func isPassing(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOverloaded)
}

func (t *transport) send(ctx context.Context, r request) ([]byte, error) {
	sent, err := http.NewRequestWithContext(ctx, r.method, t.base.String()+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, t.unreachable(err)
	}
	sent.Header.Set("Accept", msgpackType)
	if t.token != "" {
		sent.Header.Set("Authorization", "Bearer "+t.token)
	}
	wanted := msgpackType
	switch {
	case r.body == nil && r.raw:
		wanted = bytesType
	case r.raw:
		sent.Header.Set("Content-Type", bytesType)
	case r.body != nil:
		sent.Header.Set("Content-Type", msgpackType)
	}

	var content []byte
	reply, err := t.client.Do(sent)
	if err == nil {
		defer reply.Body.Close()
		content, err = io.ReadAll(reply.Body)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, t.unreachable(err)
	}
	if reply.StatusCode == http.StatusOK && strings.HasPrefix(reply.Header.Get("Content-Type"), wanted) {
		return content, nil
	}
	var refusal struct {
		Error *Error `msgpack:"error"`
	}
	if msgpack.Unmarshal(content, &refusal) != nil || refusal.Error == nil {
		return nil, t.unreachable(fmt.Errorf("something else answered there, with HTTP status %d", reply.StatusCode))
	}
	return nil, refusal.Error
}

func (t *transport) unreachable(cause error) error {
	// The wrapper's text has the path, and with it the session's name.
	if wrapper := (*url.Error)(nil); errors.As(cause, &wrapper) {
		cause = wrapper.Err
	}
	err := errorf(ErrUnavailable, "cannot reach a tensorwire server at %s (%v); start one with "+
		"`tensorwire serve`, or set TENSORWIRE_URL to the right address (https:// for TLS)", t.base.Redacted(), cause)
	err.cause = cause
	return err
}

func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&buffer)
	encoder.UseCompactInts(true)
	// Attrs are part of a signature, so equal ones must give equal bytes.
	encoder.SetSortMapKeys(true)
	err := encoder.Encode(value)
	return buffer.Bytes(), err
}

func decode(content []byte, into any) error {
	if err := msgpack.Unmarshal(content, into); err != nil {
		return errorf(ErrInternal, "cannot read the server's reply: %v", err)
	}
	return nil
}
