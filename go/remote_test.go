package loadstone_test

import (
	"context"
	"io"
	"net"
	"testing"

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
