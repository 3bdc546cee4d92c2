// Package google is how the service reaches Google's APIs, Swarming and their
// emulators: where, and with which credentials.
package google

import (
	"errors"
	"net"
	"net/url"
	"strings"
)

// Endpoint is where a service is.
type Endpoint struct {
	// Host may have a port.
	Host string
	// Plain means no TLS and no credentials. It is only ever set for a loopback host.
	Plain bool
}

// ParseEndpoint reads HOST[:PORT], or that after http:// or https://. Without a
// scheme, a loopback host is plain and any other is not.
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

// Address is the host with its port, as gRPC wants it.
func (e Endpoint) Address() string {
	if _, _, err := net.SplitHostPort(e.Host); err == nil {
		return e.Host
	} else if e.Plain {
		return e.Host + ":80"
	}
	return e.Host + ":443"
}
