package tensorwire_test

import (
	"bufio"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	tw "tensorwire"
)

// startServer gives a server of the test's own, and its address.
func startServer(t *testing.T, storage, port string) (*exec.Cmd, *url.URL) {
	server := exec.Command("../../dist/cli/main.js", "serve", "--port", port, "--storage", storage,
		"--drain-timeout", "0", "--log-level", "error", "--exit-with-stdin")
	server.Env = append(server.Environ(), "XDG_DATA_HOME="+storage)
	input, output := must(server.StdinPipe()), must(server.StdoutPipe())
	must(0, server.Start())
	t.Cleanup(func() {
		input.Close()
		_ = server.Wait()
	})
	words := strings.Fields(must(bufio.NewReader(output).ReadString('\n')))
	return server, must(url.Parse(words[len(words)-1]))
}

func TestALoopCountsEachStepOnceAcrossARestart(t *testing.T) {
	storage := t.TempDir()
	first, address := startServer(t, storage, "0")
	s := must(tw.Connect(ctx, tw.Config{URL: address.String(), RetryFor: time.Minute}))
	defer s.Close()
	count := must(s.Variable(ctx, vector(s.Scope, 0)))
	var restarted atomic.Bool
	for sent, left := 1, 10; left > 0 && !t.Failed(); sent++ {
		s.Assign(count, s.Add(count, 1))
		expectFloats(t, count, float32(sent))
		if restarted.Load() {
			left--
		} else if sent == 10 {
			go func() {
				must(0, first.Process.Signal(syscall.SIGTERM))
				must(0, first.Wait())
				startServer(t, storage, address.Port())
				restarted.Store(true)
			}()
		}
	}
}

func TestRetryForDoesNotEndTheWaitForARestart(t *testing.T) {
	var faults atomic.Int32
	address := proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch faults.Add(-1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
			must(w.Write(must(msgpack.Marshal(map[string]any{"error": tw.ErrRestarting}))))
		case 0:
			panic(http.ErrAbortHandler)
		default:
			server.ServeHTTP(w, r)
		}
	})
	config := tw.Config{URL: address, RetryFor: 100 * time.Millisecond}
	s := must(tw.Connect(ctx, config))
	defer s.Close()
	faults.Store(2)
	expectFloats(t, vector(s.Scope, 3), 3)
	faults.Store(2)
	_, err := tw.Connect(ctx, config)
	expectError(t, err, tw.ErrRestarting)
}
