// Package client reaches a service, for the command line and for workers.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"strings"
	"time"
	"unicode"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/protocol/access"
)

// DefaultServer is where a service listens unless told otherwise.
const DefaultServer = "http://127.0.0.1:8080"

// Options say where a service is, and how to be let in.
type Options struct {
	// Server may be empty for the default, and may lack the scheme.
	Server string
	// These may be empty. CAFile, or CA in PEM, adds to the system's certificates.
	Token, CAFile, CA string
}

// TokenVariable holds a token for the command line.
const TokenVariable = "SCHEDULER_TOKEN"

// Place is where a service is.
type Place struct {
	// Server is the URL, without a final slash.
	Server string
}

// Client is the API's.
type Client struct {
	pb.SchedulerServiceClient
	Place
}

// New does not connect yet.
func New(o Options) (*Client, error) {
	u, t, err := o.open()
	if err != nil {
		return nil, err
	}
	var options []connect.ClientOption
	if access.IsLoopback(u.Hostname()) {
		options = append(options, withoutCompression)
	}
	return &Client{pb.NewSchedulerServiceClient(t.client(), u.String(), options...), Place{u.String()}}, nil
}

var withoutCompression = connect.WithAcceptCompression("gzip", nil, nil)

func (o Options) open() (*url.URL, *transport, error) {
	if o.Server = cmp.Or(o.Server, strings.TrimPrefix(DefaultServer, "http://")); !strings.Contains(o.Server, "://") && o.CAFile != "" {
		o.Server = "https://" + o.Server
	} else if !strings.Contains(o.Server, "://") {
		o.Server = "http://" + o.Server
	}
	u, err := url.Parse(strings.TrimRight(o.Server, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.Path != "" || u.User != nil {
		return nil, nil, errors.New("the server must be a URL such as https://ci.example.com, with no path or password")
	} else if strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, nil, errors.New("the token must be one word, as \"scheduler token create\" printed it")
	}
	t := &transport{Transport: http.DefaultTransport.(*http.Transport).Clone(), token: o.Token}
	if o.CAFile != "" || o.CA != "" {
		roots, _ := x509.SystemCertPool() // a system may have none
		data := []byte(o.CA)
		if o.CAFile != "" {
			data, err = os.ReadFile(o.CAFile)
		}
		if roots = cmp.Or(roots, x509.NewCertPool()); err != nil || !roots.AppendCertsFromPEM(data) {
			return nil, nil, cmp.Or(err, fmt.Errorf("%s holds no certificate in PEM", cmp.Or(o.CAFile, "the authority")))
		}
		t.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return u, t, nil
}

type transport struct {
	*http.Transport
	token string
}

func (t *transport) client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if t.token != "" {
		r.Header.Set("Authorization", "Bearer "+t.token)
	} else {
		r.Header.Set(access.UserHeader, UserName())
	}
	return t.Transport.RoundTrip(r)
}

// UserName is that of whoever runs the program, or "".
func UserName() string {
	if current, err := user.Current(); err == nil && !strings.ContainsFunc(current.Username, unicode.IsControl) {
		return current.Username
	}
	return ""
}

// plainToTLS is what a port with TLS answers to plain HTTP.
const plainToTLS = "400 Bad Request"

// IsMisdirected reports whether a call failed since the scheme is wrong, or the certificate is not trusted.
func IsMisdirected(err error) bool {
	return err != nil && !connect.IsWireError(err) &&
		(errors.As(err, new(*tls.CertificateVerificationError)) || errors.Is(err, http.ErrSchemeMismatch) || strings.Contains(err.Error(), plainToTLS))
}

// InWords puts an error of a call as a person needs it.
func (c Place) InWords(err error) error {
	failure, is := errors.AsType[*connect.Error](err)
	switch {
	case !is:
		return err
	case connect.IsWireError(err) && failure.Code() == connect.CodeUnauthenticated:
		return fmt.Errorf("%s, in SCHEDULER_TOKEN or --token-file", failure.Message())
	case connect.IsWireError(err):
		return errors.New(failure.Message())
	case strings.HasPrefix(c.Server, "http:") && strings.Contains(failure.Message(), plainToTLS):
		return fmt.Errorf("%s answers with %s; if it has TLS, write https://", c.Server, failure.Message())
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("cannot trust %s: %s; name its certificate with --ca-file", c.Server, failure.Message())
	}
	return fmt.Errorf(`no scheduler answers at %s (%s); start one with "scheduler serve", or name it with --server or SCHEDULER_SERVER`, c.Server, failure.Message())
}

// Patiently makes a call that only reads, and makes it again for some minutes while the service is away.
func Patiently(ctx context.Context, call func() error, warn func(error)) error {
	warned := false
	return retry.Policy{First: 200 * time.Millisecond, Max: 5 * time.Second, Attempts: 60}.Do(ctx, func() error {
		err := call()
		// A stream that is cut off has no code of the service's.
		if _, isOfCall := errors.AsType[*connect.Error](err); isOfCall && (!connect.IsWireError(err) || connect.CodeOf(err) == connect.CodeUnavailable) {
			return err
		}
		return retry.Permanent(err)
	}, func(err error, _ time.Duration) {
		if !warned {
			warned = true
			warn(err)
		}
	})
}
