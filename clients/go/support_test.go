// The tests need the server that TENSORWIRE_URL names, started with the token in TENSORWIRE_TOKEN.
// test/clients/go.slow.ts provides both.
package tensorwire_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	tw "tensorwire"
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serverURL(t *testing.T) string {
	address := os.Getenv("TENSORWIRE_URL")
	if address == "" {
		t.Fatal("needs a server in TENSORWIRE_URL; `npm test` starts one")
	}
	return address
}

func open(t *testing.T) *tw.Session { return openAt(t, serverURL(t)) }

func openAt(t *testing.T, address string) *tw.Session {
	session := must(tw.Connect(ctx, tw.Config{URL: address}))
	t.Cleanup(func() { session.Close() })
	return session
}

// proxy stands between a session and the server.
func proxy(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) string {
	server := httputil.NewSingleHostReverseProxy(must(url.Parse(serverURL(t))))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	t.Cleanup(front.Close)
	return front.URL
}

func vector(s *tw.Scope, values ...float32) *tw.Tensor { return tw.FromSlice(s, values) }

func expect[T tw.Element](t *testing.T, tensor *tw.Tensor, want ...T) {
	t.Helper()
	if got, err := tw.Read[T](ctx, tensor); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func expectFloats(t *testing.T, tensor *tw.Tensor, want ...float32) {
	t.Helper()
	expect(t, tensor, want...)
}

func expectError(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v; want %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}

func readError(tensor *tw.Tensor) error {
	_, _, err := tensor.Bytes(ctx)
	return err
}

func expectLive(t *testing.T, session *tw.Session, want int64) {
	t.Helper()
	if got := must(session.Stats(ctx)).LiveTensors; got != want {
		t.Errorf("%d tensors are live; want %d", got, want)
	}
}

func expectNoErrors(t *testing.T, session *tw.Session) {
	t.Helper()
	if err := session.Sync(ctx); err != nil {
		t.Error(err)
	}
}
