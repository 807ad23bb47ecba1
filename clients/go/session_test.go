package tensorwire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	tw "tensorwire"
)

func connectError(config tw.Config) error {
	_, err := tw.Connect(ctx, config)
	return err
}

func TestAnUnreachableServer(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	expectError(t, connectError(tw.Config{URL: other.URL}), tw.ErrUnavailable, "something else", "TENSORWIRE_URL")
	other.Close()
	err := connectError(tw.Config{URL: other.URL})
	expectError(t, err, tw.ErrUnavailable, other.URL, "tensorwire serve", "TENSORWIRE_URL")
	if cause := (*net.OpError)(nil); !errors.As(err, &cause) {
		t.Errorf("%v hides its cause", err)
	}
	expectError(t, connectError(tw.Config{URL: "ftp://"}), tw.ErrInvalidArgument, "needs a URL")
}

func TestAWrongToken(t *testing.T) {
	config := tw.Config{URL: serverURL(t), Token: "another"}
	expectError(t, connectError(config), tw.ErrUnauthenticated, "the token is wrong", "TENSORWIRE_TOKEN")
	config.Token = "two\nlines"
	expectError(t, connectError(config), tw.ErrInvalidArgument, "token")
}

func TestAProtocolMismatch(t *testing.T) {
	for version, older := range map[int]string{0: "client", 99: "server"} {
		address := proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			body := must(msgpack.Marshal(map[string]any{"protocols": []int{version}}))
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			server.ServeHTTP(w, r)
		})
		expectError(t, connectError(tw.Config{URL: address}), tw.ErrFailedPrecondition, "upgrade the "+older)
	}
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	s := must(tw.Connect(ctx, tw.Config{
		URL:          " " + strings.TrimPrefix(serverURL(t), "http://") + "/\n",
		Token:        os.Getenv("TENSORWIRE_TOKEN") + "\r\n",
		DefaultFloat: tw.Float64,
	}))
	defer s.Close()
	expect(t, s.Divide(1, 4), 0.25)
}

func TestALostReplyRunsOnce(t *testing.T) {
	var requests atomic.Int64
	s := openAt(t, proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if requests.Add(1)%2 == 0 {
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	}))
	count := must(s.Variable(ctx, s.Zeros(nil)))
	for n := range 3 {
		s.Assign(count, s.Add(count, 1))
		expectFloats(t, count, float32(n+1))
	}
	expectFloats(t, s.Max(tw.FromSlice(s.Scope, make([]float32, 2<<20))), 0)
	expectNoErrors(t, s)
}

func TestManyFreesAreSpreadOverBatches(t *testing.T) {
	var batches atomic.Int64
	s := openAt(t, proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/batches") {
			batches.Add(1)
		}
		server.ServeHTTP(w, r)
	}))
	kept := s.NewScope()
	for range 140_000 {
		// It fails in the client, so only its free is sent.
		kept.Exp((*tw.Tensor)(nil))
	}
	kept.Free()
	expectLive(t, s, 0)
	if got := batches.Load(); got != 2 {
		t.Errorf("the frees took %d batches, want 2", got)
	}
}

func TestASessionOutlastsAnOutage(t *testing.T) {
	var down atomic.Bool
	address := proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	s := must(tw.Connect(ctx, tw.Config{URL: address, RetryFor: 200 * time.Millisecond}))
	defer s.Close()
	down.Store(true)
	x := s.Add(vector(s.Scope, 1), 1)
	expectError(t, readError(x), tw.ErrUnavailable, "502")
	down.Store(false)
	expectFloats(t, x, 2)
}

func TestAContextStopsTheWork(t *testing.T) {
	s := open(t)
	kept := must(s.Variable(ctx, vector(s.Scope, 5)))
	expectNoErrors(t, s)
	// Minutes of work.
	x := s.Zeros([]int{2048, 2048})
	for range 2000 {
		x = s.Matmul(x, x)
	}
	s.Assign(kept, s.Add(kept, s.Sum(x)))
	short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_, err := tw.Read[float32](short, kept)
	expectError(t, err, context.DeadlineExceeded)
	expectError(t, readError(kept), tw.ErrCancelled, "left as they were")
	expectFloats(t, kept, 5)
	expectNoErrors(t, s)
}

func TestAContextStopsWorkThatWasHeldUp(t *testing.T) {
	release := make(chan struct{})
	s := openAt(t, proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/batches") {
			<-release
		}
		server.ServeHTTP(w, r)
	}))
	var results []*tw.Tensor
	for range 2 {
		results = append(results, s.Exp(vector(s.Scope, 0)))
		short, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		expectError(t, s.Sync(short), context.DeadlineExceeded)
		cancel()
	}
	later := s.Exp(vector(s.Scope, 0))
	close(release)
	expectFloats(t, later, 1)
	expectError(t, readError(results[1]), tw.ErrCancelled)
}

func TestAnIdleSessionRenewsItsLease(t *testing.T) {
	s := must(tw.Connect(ctx, tw.Config{URL: serverURL(t), Lease: time.Second}))
	defer s.Close()
	time.Sleep(1300 * time.Millisecond)
	expectNoErrors(t, s)
}

func TestASessionThatHasEnded(t *testing.T) {
	s := open(t)
	x := vector(s.Scope, 1)
	if err := errors.Join(s.Close(), s.Close()); err != nil {
		t.Error(err)
	}
	expectError(t, readError(s.Exp(x)), tw.ErrSessionLost, "Connect")

	s = must(tw.Connect(ctx, tw.Config{URL: serverURL(t), Lease: 20 * time.Millisecond}))
	var err error
	for tries := 0; err == nil && tries < 50; tries++ {
		time.Sleep(200 * time.Millisecond)
		err = s.Sync(ctx)
	}
	expectError(t, err, tw.ErrSessionExpired)
	expectError(t, readError(vector(s.Scope, 1)), tw.ErrSessionLost)
}

func TestCloseFreesASessionWhoseBatchWasRefused(t *testing.T) {
	var deletions atomic.Int64
	s := openAt(t, proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete {
			deletions.Add(1)
		} else if r.URL.Path != "/v1/sessions" {
			r.Header.Del("Authorization")
		}
		server.ServeHTTP(w, r)
	}))
	expectError(t, s.Sync(ctx), tw.ErrUnauthenticated)
	if err := errors.Join(s.Close(), s.Close()); err != nil || deletions.Load() != 1 {
		t.Errorf("got %v and %d deletions; want one", err, deletions.Load())
	}
}
