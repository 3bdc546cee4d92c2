package google

import (
	"fmt"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestOnlyALoopbackHostIsPlain(t *testing.T) {
	for text, want := range map[string]string{
		"example.com":                  "example.com:443 false",
		"https://example.com:8443/":    "example.com:8443 false",
		"localhost.example.com":        "localhost.example.com:443 false",
		"https://127.0.0.1:1":          "127.0.0.1:1 false",
		"127.0.0.1:1":                  "127.0.0.1:1 true",
		"http://localhost":             "localhost:80 true",
		"[::1]:1":                      "[::1]:1 true",
		"http://example.com":           "error",
		"http://localhost@example.com": "error",
		"example.com/prpc":             "error",
		"ftp://example.com":            "error",
		"example.com:port":             "error",
		"a b":                          "error",
		"":                             "error",
	} {
		got := "error"
		if e, err := ParseEndpoint(text); err == nil {
			got = fmt.Sprint(e.Address(), " ", e.Plain)
		}
		assert.Equal(t, text, got, want)
	}
}
