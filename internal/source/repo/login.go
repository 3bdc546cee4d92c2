package repo

import (
	"net/url"
	"strings"
)

// login is the user and the password of an HTTP or HTTPS URL. They reach git through its environment, because every
// user of the machine can read a program's arguments.
type login struct {
	// site is the URL's scheme and host. No other site is given the password, even after a redirect.
	site           string
	user, password string
}

// splitLogin takes the user and the password out of a URL. A user without a password stays, because git then tries
// that name alone, and goes on to ask the user's credential helpers about it.
func splitLogin(address string) (string, login) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return address, login{}
	}
	password, _ := parsed.User.Password()
	user := parsed.User.Username()
	if user == "" || password == "" || strings.ContainsAny(user+password, "\x00\r\n") {
		return address, login{}
	}
	return WithoutCredentials(address), login{site: parsed.Scheme + "://" + parsed.Host, user: user, password: password}
}

// in returns a git that signs in with the login, if there is one.
func (l login) in(g git) git {
	if l == (login{}) {
		return g
	}
	const helper = `!f() { printf 'username=%s\npassword=%s\n' "$SCHEDULER_GIT_USER" "$SCHEDULER_GIT_PASSWORD"; }; f`
	key := "credential." + l.site + ".helper="
	// The empty value drops the helpers that the user has set up, which would otherwise be asked first.
	return g.with(key, key+helper).withVariables("SCHEDULER_GIT_USER="+l.user, "SCHEDULER_GIT_PASSWORD="+l.password)
}
