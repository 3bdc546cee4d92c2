// Package listener is the one TCP port on which the service answers people, scripts and workers. It stays open across
// a reload, so that no connection is refused meanwhile.
package listener

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/scheduler/scheduler/internal/frontend/server"
)

// Port is a port that the service listens on.
type Port struct {
	listener net.Listener
	// useTLS cannot change without a restart, although the certificate can.
	useTLS bool
}

// Listen opens the port. Connections wait until Serve is called.
func Listen(ctx context.Context, address string, useTLS bool) (*Port, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return &Port{listener: listener, useTLS: useTLS}, nil
}

// Close closes the port, unless the end of Serve has done so.
func (p *Port) Close() { _ = p.listener.Close() }

// Address returns the address that the port is bound to. It has the real number, also if port 0 was asked for.
func (p *Port) Address() *net.TCPAddr { return p.listener.Addr().(*net.TCPAddr) }

// URLAt returns the service's URL under some host and port.
func (p *Port) URLAt(hostAndPort string) string {
	if p.useTLS {
		return "https://" + hostAndPort
	}
	return "http://" + hostAndPort
}

// URL returns the service's URL at the address that the port is bound to.
func (p *Port) URL() string { return p.URLAt(p.Address().String()) }

// Serve answers requests in the background until stop is called. With TLS, certificate is called for each
// connection, so that a reload can replace it.
func (p *Port) Serve(handler http.Handler, certificate func() *tls.Certificate, log *slog.Logger) (stop func()) {
	httpServer := server.NewHTTP(handler, log)
	serve := httpServer.Serve
	if p.useTLS {
		httpServer.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil }}
		serve = func(l net.Listener) error { return httpServer.ServeTLS(l, "", "") }
	}
	// The server retries the errors that can pass, and otherwise ends only when it is closed.
	go func() { _ = serve(p.listener) }()
	// Every change was stored before it was answered, so nothing is lost by cutting the connections.
	return func() { _ = httpServer.Close() }
}
