// Package google holds the code shared by the clients of Google's APIs, of Swarming and of their emulators: parsing
// an endpoint, finding credentials, and the settings that keep a connection healthy.
package google

import (
	"errors"
	"net"
	"net/url"
	"strings"
)

// Endpoint is the address of a remote service.
type Endpoint struct {
	// Host is a host's name or address, with or without a port.
	Host string
	// Plain means no TLS and no credentials. It is only ever set for a loopback host.
	Plain bool
}

// ParseEndpoint reads HOST[:PORT], which may follow http:// or https://. Without a scheme, a loopback host is plain
// and any other host uses TLS. It refuses http:// for any host but a loopback one.
func ParseEndpoint(text string) (Endpoint, error) {
	scheme, host, hasScheme := strings.Cut(text, "://")
	if !hasScheme {
		scheme, host = "", text
	}
	host = strings.TrimSuffix(host, "/")
	parsed, err := url.Parse("https://" + host)
	if err != nil || parsed.Host != host || parsed.Hostname() == "" || hasScheme && scheme != "http" && scheme != "https" {
		return Endpoint{}, errors.New("write a host's name, with a port if need be, such as example.com or http://127.0.0.1:8080")
	}
	loopback := parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback()
	if scheme == "http" && !loopback {
		return Endpoint{}, errors.New("plain HTTP is only for a loopback host; use https://")
	}
	return Endpoint{Host: host, Plain: loopback && scheme != "https"}, nil
}

// Address returns the host with its port, or else with the default port, in the form that gRPC dials.
func (e Endpoint) Address() string {
	if _, _, err := net.SplitHostPort(e.Host); err == nil {
		return e.Host
	}
	if e.Plain {
		return e.Host + ":80"
	}
	return e.Host + ":443"
}
