package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/pflag"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
)

// serveFlags are the flags that the commands "serve" and "doctor" share.
type serveFlags struct {
	*serviceFlags
	listen, advertise string
	certificate       config.TLS
}

func addServeFlags(set *pflag.FlagSet) *serveFlags {
	f := &serveFlags{serviceFlags: addServiceFlags(set)}
	set.StringVar(&f.listen, "listen", "127.0.0.1:8080", "the `address` to serve HTTP on")
	set.StringVar(&f.advertise, "advertise", "", "the `host:port` at which a standby reaches this instance (default: from --listen, or the host's name)")
	set.StringVar(&f.certificate.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	set.StringVar(&f.certificate.KeyFile, "tls-key", "", "the certificate's key `file`")
	return f
}

func (f *serveFlags) options() (o service.Options, err error) {
	_, listenPort, listenErr := net.SplitHostPort(f.listen)
	_, portErr := net.LookupPort("tcp", listenPort)
	host, port, _ := net.SplitHostPort(f.advertise)
	switch {
	case (f.certificate.CertFile == "") != (f.certificate.KeyFile == ""):
		return o, errors.New("give --tls-cert and --tls-key together")
	case listenErr != nil || portErr != nil:
		return o, fmt.Errorf("--listen needs an address, such as 127.0.0.1:8080, not %q", f.listen)
	case f.advertise != "" && (host == "" || port == "" || strings.Contains(f.advertise, "/")):
		return o, errors.New("--advertise needs a host and a port, such as 10.0.0.5:8080")
	}
	o, err = f.serviceFlags.options()
	if err != nil {
		return o, err
	}
	o.Listen = f.listen
	o.TLS = cmp.Or(f.certificate, o.TLS)
	if f.advertise != "" {
		// Joining again drops brackets around an IPv4 address, which SplitHostPort accepts but a URL does not.
		o.Advertise = net.JoinHostPort(host, port)
	}
	return o, nil
}
