package githubtest

import (
	"net/http"
	"net/http/httptest"
)

// Transport answers requests with a handler and without a network, for which synctest's clock could not wait.
type Transport struct{ http.Handler }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	t.ServeHTTP(w, r)
	response := w.Result()
	response.Request = r
	return response, nil
}
