package swarming_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
	"github.com/scheduler/scheduler/types"
)

// serviceAccountKey makes the key of a service account whose tokens come from a local test server. Each token
// spells out the account and the scope that it was requested for.
func serviceAccountKey(t *testing.T) string {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var claims struct{ Iss, Scope string }
		assert.Equal(t, "claims", json.Unmarshal(assert.Must(base64.RawURLEncoding.DecodeString(strings.Split(r.FormValue("assertion"), ".")[1])), &claims), nil)
		assert.Must(fmt.Fprintf(w, `{"access_token": "%s,%s", "expires_in": 3600}`, claims.Iss, claims.Scope))
	}))
	t.Cleanup(tokens.Close)
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(assert.Must(rsa.GenerateKey(rand.Reader, 2048)))})
	return string(assert.Must(json.Marshal(map[string]string{
		"type": "service_account", "client_email": "robot@example.com", "private_key": string(key), "token_uri": tokens.URL,
	})))
}

func TestOverTLSEachCallCarriesAToken(t *testing.T) {
	lab := swarmingtest.New(t, swarmingtest.Options{Pools: []types.Pool{"p"}})
	lab.AddBot("bot", "pool:p")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "token", r.Header.Get("Authorization"), "Bearer robot@example.com,https://www.googleapis.com/auth/userinfo.email")
		lab.Handler.ServeHTTP(w, r)
	}))
	server.Config.BaseContext = func(net.Listener) context.Context { return lab.Context() }
	server.StartTLS()
	defer server.Close()
	// The executor copies the default transport, which is thus made to trust the server.
	defer func(usual http.RoundTripper) { http.DefaultTransport = usual }(http.DefaultTransport)
	http.DefaultTransport = server.Client().Transport

	dir, key := t.TempDir(), serviceAccountKey(t)
	gittest.WriteFiles(t, dir, gittest.Files{"key.json": key, "saved.json": "\uFEFF" + key + "\r\n", "user.json": `{"type": "authorized_user"}`})
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(dir, "key.json"))
	for _, keyFile := range []string{"", filepath.Join(dir, "saved.json")} {
		e := open(t, swarming.Options{Host: server.URL, KeyFile: keyFile})
		assert.Equal(t, "machines", len(assert.Must(e.GetFreeMachines(t.Context(), "p"))), 1)
	}
	for _, name := range []string{"absent.json", "user.json"} {
		if _, err := swarming.New(t.Context(), swarming.Options{Host: server.URL, KeyFile: filepath.Join(dir, name)}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
