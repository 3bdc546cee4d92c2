package server

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestTheRelay(t *testing.T) {
	hanging := make(chan struct{})
	leader := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			close(hanging)
			<-r.Context().Done()
			return
		}
		if _, err := (&access.Gate{Open: true}).Admit(r, access.Anyone); err != nil {
			writeTextError(w, r, err)
			return
		}
		_, _ = io.WriteString(w, r.Host+r.RequestURI+" "+r.Header.Get("Cookie"))
	}))
	leader.EnableHTTP2 = true
	leader.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0)
	leader.StartTLS()
	defer leader.Close()
	holder := lease.Holder{ID: "1", URL: leader.URL, Certificate: fmt.Sprintf("%x", sha256.Sum256(leader.Certificate().Raw))}
	relay := &Relay{Log: slog.New(slog.DiscardHandler)}
	defer relay.Close()
	// ask sends a request to a standby, which needs no credentials if open is true. The header is a name and a value.
	ask := func(open bool, url string, header ...string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, url, nil)
		if header != nil {
			r.Header.Set(header[0], header[1])
		}
		(&Server{Options: Options{Gate: &access.Gate{Open: open}}}).ServeAsStandby(w, r, relay, relay.Ready())
		return w
	}
	const local = "http://localhost:1"
	assert.Equal(t, "readiness without a leader", ask(true, local+"/readyz").Code, http.StatusServiceUnavailable)
	relay.Follow(holder)
	assert.Equal(t, "readiness", ask(true, local+"/readyz").Code, http.StatusOK)
	assert.Equal(t, "what arrives", ask(true, local+"/a%2Fb?c=d", "Cookie", "a=b").Body.String(), "localhost:1/a%2Fb?c=d a=b")
	assert.Equal(t, "a leader without credentials is not opened to other hosts, proxies or a standby's visitors",
		[]int{ask(true, "http://example.com/").Code, ask(true, local, "X-Forwarded-For", "192.0.2.1").Code, ask(true, local, "Forwarded", "for=x").Code, ask(false, local).Code},
		[]int{403, 403, 403, 403})
	assert.Equal(t, "a second hop", ask(true, local, relayedHeader, "1").Code, http.StatusServiceUnavailable)

	go func() {
		<-hanging
		relay.Follow(lease.Holder{ID: "2", URL: leader.URL, Certificate: "another"})
	}()
	assert.Equal(t, "a request to one that no longer leads", ask(true, local+"/hang").Code, http.StatusServiceUnavailable)
	assert.Equal(t, "another certificate", ask(true, local).Code, http.StatusServiceUnavailable)
}
