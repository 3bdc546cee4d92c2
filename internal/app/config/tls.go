package config

import (
	"crypto/tls"
	"fmt"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// TLS names the service's certificate and its key. With the zero value the service speaks plain HTTP.
type TLS struct{ CertFile, KeyFile string }

var tlsKeys = document.Keys[TLS]{
	document.NewKey("cert_file", "The file with the certificate, in PEM.",
		document.Path, func(t *TLS, path string) { t.CertFile = path }).Required(),
	document.NewKey("key_file", "The file with the certificate's private key, in PEM.",
		document.Path, func(t *TLS, path string) { t.KeyFile = path }).Required(),
}

func readTLS(r *document.Reader, n *document.Node, what string) TLS {
	var t TLS
	tlsKeys.Read(r, n, what, &t)
	if n.Kind == document.Map && (t.CertFile == "" || t.KeyFile == "") {
		r.Errorf(n.Line, "tls needs a cert_file and a key_file")
	}
	return t
}

// Load reads the certificate and its key. It returns nil if none is configured.
func (t TLS) Load() (*tls.Certificate, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("load the certificate %s with the key %s: %w", t.CertFile, t.KeyFile, err)
	}
	return &certificate, nil
}
