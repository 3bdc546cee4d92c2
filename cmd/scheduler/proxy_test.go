package main

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strconv"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

// proxy stands between workers and a service, and can make calls fail. It answers 502 while the service is down.
type proxy struct {
	url    string
	server *httptest.Server
	// polls counts the calls of Poll that have arrived.
	polls atomic.Int32

	mutex sync.Mutex
	// calls counts the calls that the service has answered, by method.
	calls map[string]int
	fault func(call) fault
}

// call is a call that the service has answered.
type call struct {
	method string
	// n numbers the calls of one method, from 1.
	n                 int
	request, response []byte
}

// fault is the way in which the proxy disrupts a call after the service has handled it.
type fault int

const (
	pass fault = iota
	// dropResponse breaks off the call, so that the worker cannot know that it took effect.
	dropResponse
	// forbid replaces the response with the gRPC error PermissionDenied, which a worker does not retry.
	forbid
)

func (s *server) startProxy() *proxy {
	p := &proxy{calls: map[string]int{}}
	target := assert.Must(url.Parse(s.url))
	h2c := new(http.Protocols)
	h2c.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: h2c}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := call{method: path.Base(r.URL.Path)}
		c.request, _ = io.ReadAll(r.Body) // if it is cut short, the service refuses it
		r.Body = io.NopCloser(bytes.NewReader(c.request))
		if c.method == "Poll" {
			p.polls.Add(1)
		}
		(&httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
			ModifyResponse: func(answer *http.Response) (err error) {
				c.response, err = io.ReadAll(answer.Body)
				answer.Body = io.NopCloser(bytes.NewReader(c.response))
				switch p.faultFor(c) {
				case dropResponse:
					panic(http.ErrAbortHandler)
				case forbid:
					answer.Body, answer.Trailer = http.NoBody, nil
					answer.Header.Del("Content-Length")
					answer.Header.Set("Grpc-Status", strconv.Itoa(int(connect.CodePermissionDenied)))
				}
				return err
			},
		}).ServeHTTP(w, r)
	}))
	front.Config.Protocols = h2c
	front.Start()
	s.t.Cleanup(func() { front.CloseClientConnections(); front.Close(); transport.CloseIdleConnections() })
	p.server, p.url = front, front.URL
	return p
}

func (p *proxy) faultFor(c call) fault {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.calls[c.method]++
	c.n = p.calls[c.method]
	if p.fault == nil {
		return pass
	}
	return p.fault(c)
}

// inject applies a fault to the next calls that match, up to a number of times. The function that it returns tells how
// many times are left.
func (p *proxy) inject(how fault, times int, matches func(call) bool) (left func() int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.fault = func(c call) fault {
		if times == 0 || !matches(c) {
			return pass
		}
		times--
		return how
	}
	return func() int {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		return times
	}
}
