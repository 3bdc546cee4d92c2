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
	"sync"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

// proxy stands between workers and a service. It answers 502 while that is away.
type proxy struct {
	url string

	mutex sync.Mutex
	calls map[string]int
	fault func(call) fault
}

// call is one that the service has answered, as the nth of its method.
type call struct {
	method        string
	n             int
	request, body []byte
}

type fault int

const (
	pass fault = iota
	// cut loses the answer.
	cut
	forbid
)

func (s *server) proxy() *proxy {
	p, target, h2c := &proxy{calls: map[string]int{}}, assert.Must(url.Parse(s.url)), new(http.Protocols)
	h2c.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: h2c}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := call{method: path.Base(r.URL.Path)}
		c.request, _ = io.ReadAll(r.Body) // the service refuses half of one
		r.Body = io.NopCloser(bytes.NewReader(c.request))
		(&httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
			ModifyResponse: func(answer *http.Response) (err error) {
				c.body, err = io.ReadAll(answer.Body)
				answer.Body = io.NopCloser(bytes.NewReader(c.body))
				switch p.judge(c) {
				case cut:
					panic(http.ErrAbortHandler)
				case forbid:
					answer.StatusCode = http.StatusForbidden
				}
				return err
			},
		}).ServeHTTP(w, r)
	}))
	front.Config.Protocols = h2c
	front.Start()
	s.t.Cleanup(func() { front.CloseClientConnections(); front.Close(); transport.CloseIdleConnections() })
	p.url = front.URL
	return p
}

func (p *proxy) judge(c call) fault {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.calls[c.method]++
	if c.n = p.calls[c.method]; p.fault == nil {
		return pass
	}
	return p.fault(c)
}

// spoil applies a fault to the first so many calls that match, and returns how many are left.
func (p *proxy) spoil(how fault, times int, matches func(call) bool) (left func() int) {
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
