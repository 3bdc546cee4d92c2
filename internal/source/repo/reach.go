package repo

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// reach calls fetch with a git that has the credentials which a part may use, and with the part's address. If there
// are several ways to the part, it tries them in turn, and returns the error of the first.
//
// The origin's login goes to the origin's own site alone. Git finds this machine's credentials for any other.
func (o Origin) reach(ctx context.Context, part Part, g git, fetch func(fetcher git, address string) error) (err error) {
	if part.isAnonymous() {
		return fetch(g.withoutCredentials(ctx, part.URL), part.URL)
	}
	// With this variable git refuses local paths and unusual protocols, as it does for any submodule.
	g = o.login.in(g).withVariables("GIT_PROTOCOL_FROM_USER=0")
	if part.mayBeLocal {
		g = g.with("protocol.file.allow=always")
	}
	for _, address := range o.addressesOf(part.URL) {
		failure := fetch(g, address)
		if failure == nil {
			return nil
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// sshAddress matches the forms "ssh://user@host:port/path" and "user@host:path", and captures the host and the path.
var sshAddress = regexp.MustCompile(`^ssh://(?:[^@/]+@)?([^:/]+)(?::\d+)?/(.+)$|^(?:[^@/]+@)?([^:/]+):([^/:].*)$`)

// addressesOf returns the addresses at which a repository may be fetched with the origin's credentials.
func (o Origin) addressesOf(repository string) []string {
	site, err := url.Parse(o.address)
	if err != nil || site.Scheme != "http" && site.Scheme != "https" || site.User == nil && o.login == (login{}) {
		return []string{repository}
	}
	// site.User is a token in the place of a user's name, if it is set.
	if other, err := url.Parse(repository); err == nil && other.Scheme == site.Scheme && strings.EqualFold(other.Host, site.Host) {
		other.User = cmp.Or(other.User, site.User)
		return []string{other.String()}
	}
	// People list submodules by SSH, while the service has a token for the same host.
	if match := sshAddress.FindStringSubmatch(repository); match != nil && strings.EqualFold(match[1]+match[3], site.Hostname()) {
		byHTTP := url.URL{Scheme: site.Scheme, User: site.User, Host: site.Host, Path: "/" + match[2] + match[4]}
		return []string{byHTTP.String(), repository}
	}
	return []string{repository}
}

// credentialVariables can give git or Git LFS credentials, or lead them to a file that has some.
var credentialVariables = []string{
	"GIT_ASKPASS", "SSH_ASKPASS", "SSH_AUTH_SOCK", "GIT_SSL_CERT", "GIT_SSL_KEY", "NETRC", "XDG_CONFIG_HOME",
	"GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS",
}

// withoutCredentials returns a git that fetches only what anybody could. Settings can hold credentials in many ways, so
// it has none of the user's but those for a proxy and for checking certificates.
func (g git) withoutCredentials(ctx context.Context, address string) git {
	listing, _ := gitOfBare(os.DevNull).run(ctx, "config", "--null", "--get-urlmatch", "--", "http", address) // It fails if nothing is set.
	settings := parseSettings(listing)
	for _, key := range []string{"http.proxy", "http.sslcainfo", "http.sslcapath", "http.sslverify", "http.sslbackend"} {
		if value := settings[key]; value != "" {
			g = g.with(key + "=" + value)
		}
	}
	g.withheld = credentialVariables
	return g.withVariables("HOME="+os.DevNull, "USERPROFILE="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=http:https:git")
}
