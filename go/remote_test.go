package loadstone_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"loadstone"
)

func TestOpenEndsWithItsContextWhileAServerStalls(t *testing.T) {
	t.Setenv("no_proxy", "*")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := must(net.Listen("tcp", "127.0.0.1:0"))
	defer server.Close()
	go func() {
		if connection, err := server.Accept(); err == nil {
			defer connection.Close()
			cancel()
			io.Copy(io.Discard, connection)
		}
	}()
	is(t, errorOf(loadstone.Open(ctx, "http://"+server.Addr().String()+"/model.safetensors", nil)), context.Canceled)
}

func TestAViewEndsWithItsContextWhileItsTokenizerStalls(t *testing.T) {
	t.Setenv("no_proxy", "*")
	t.Setenv("LOADSTONE_HTTP_TIMEOUT", "3600")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stalls atomic.Bool
	files := http.FileServer(http.Dir(tinyModel))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case stalls.Load():
			cancel()
			<-r.Context().Done()
		case r.URL.Path == "/tokenizer.json": // Opening fetches only its start.
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.Repeat(" ", 1<<20)))
		default:
			files.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	checkpoint := must(loadstone.Open(ctx, server.URL+"/", nil))
	defer checkpoint.Close()
	stalls.Store(true)
	is(t, errorOf(checkpoint.ToGGUF(ctx)), context.Canceled)
}
