package githubtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

const (
	// AppID is the ID of the App that InstallApp installs.
	AppID   = 4711
	appSlug = "our-ci"
	// appAccount is the caller with an installation's token, and appItself the one with a token that the App has signed.
	appAccount = appSlug + "[bot]"
	appItself  = "the App"

	maxJWTLifetime = 10 * time.Minute
)

// appKey is made once, because that takes a while.
var appKey = sync.OnceValue(func() *rsa.PrivateKey { return assert.Must(rsa.GenerateKey(rand.Reader, 2048)) })

// app is the App's installation.
type app struct {
	// installation is zero if there is none.
	installation int64
	permissions  gh.InstallationPermissions
	// expiries holds the end of each token that the installation was given.
	expiries map[string]time.Time
}

// InstallApp installs the App in place of any earlier installation, and returns its key in PEM form. checks is the
// level of its permission for check runs.
func (a *API) InstallApp(checks string) (key []byte) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.app = app{
		installation: a.app.installation + 1, expiries: map[string]time.Time{},
		permissions: gh.InstallationPermissions{Checks: &checks, PullRequests: new("write"), Contents: new("read"), Administration: new("read")},
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(appKey())})
}

func isAboutApp(path string) bool {
	return path == "/app" || path == "/repo/installation" || strings.HasPrefix(path, "/app/")
}

func (p *app) identify(token string) string {
	if p.installation == 0 {
		return ""
	}
	if time.Now().Before(p.expiries[token]) {
		return appAccount
	}
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return &appKey().PublicKey, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(strconv.Itoa(AppID)), jwt.WithExpirationRequired(), jwt.WithIssuedAt())
	if err != nil || time.Until(claims.ExpiresAt.Time) > maxJWTLifetime {
		return ""
	}
	return appItself
}

func (a *API) addAppRoutes() {
	a.routes.HandleFunc("GET /app", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, gh.App{ID: new(int64(AppID)), Slug: new(appSlug)})
	})
	a.routes.HandleFunc("GET /repo/installation", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, gh.Installation{ID: &a.app.installation, Permissions: &a.app.permissions})
	})
	a.routes.HandleFunc("POST /app/installations/{id}/access_tokens", func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("id") != strconv.FormatInt(a.app.installation, 10) {
			refuse(w, http.StatusNotFound, "Not Found")
			return
		}
		token := "ghs_" + rand.Text()
		a.app.expiries[token] = time.Now().Add(time.Hour)
		reply(w, http.StatusCreated, gh.InstallationToken{Token: &token, ExpiresAt: &gh.Timestamp{Time: a.app.expiries[token]}})
	})
}
