package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// expiryNotice is how long before it expires a certificate gets a warning.
const expiryNotice = 14 * 24 * time.Hour

func accessChecks(o service.Options) []check {
	checks := []check{{"access", "", func(ctx context.Context) Finding { return checkAccess(ctx, o) }}}
	if o.TLS != (config.TLS{}) {
		checks = append(checks, check{"certificate", "", func(context.Context) Finding { return checkCertificate(o.TLS, time.Now()) }})
	}
	if secrets := secretsOf(o.Config); secrets != nil {
		checks = append(checks, check{"secrets", "", func(context.Context) Finding { return checkSecrets(secrets) }})
	}
	if oidc := o.Access.OIDC; oidc != nil {
		checks = append(checks, check{"sign-in", "", func(ctx context.Context) Finding {
			if err := access.CheckProvider(ctx, oidc.Issuer); err != nil {
				return failed(err, "correct access.oidc.issuer")
			}
			return ok(oidc.Issuer + " answers")
		}})
	}
	return checks
}

func checkAccess(ctx context.Context, o service.Options) Finding {
	if _, err := access.ReadTokens(o.Access.Tokens); err != nil {
		return failed(err, "correct the secrets of access.tokens")
	}
	why := o.Exposure()
	if why == "" {
		return ok("open to this machine alone")
	}
	usable := ok("callers need credentials, since " + why)
	if o.Access.OIDC != nil || slices.ContainsFunc(o.Access.Tokens, func(t access.ConfiguredToken) bool { return isForPeople(t.Role) }) {
		return usable
	}
	stored, err := storedRoles(ctx, o)
	if err == nil {
		err = o.CheckExposure(ctx, func(context.Context) ([]types.Role, error) { return stored, nil })
	}
	const advice = `run "scheduler token create --role editor", add such a token to access.tokens, or configure access.oidc`
	switch {
	case err != nil:
		return failed(err, "give the service a token, or OIDC")
	case slices.ContainsFunc(stored, isForPeople):
		return usable
	case o.Access.Anonymous:
		return warning("only workers can authenticate, so anybody can look but nobody can change anything", advice)
	}
	return failed(errors.New("only workers can authenticate, so nobody can use the pages or the API"), advice)
}

func isForPeople(role types.Role) bool { return role != types.RoleWorker }

// storedRoles returns the roles of the store's tokens. A store that does not exist yet has none.
func storedRoles(ctx context.Context, o service.Options) ([]types.Role, error) {
	store, _, err := openStore(ctx, o)
	if store == nil || err != nil {
		return nil, err
	}
	defer store.Close()
	return (&access.Tokens{DB: store}).Roles(ctx)
}

func checkCertificate(files config.TLS, now time.Time) Finding {
	const renew = "renew it, and send the service HUP"
	certificate, err := files.Load()
	if err != nil {
		return failed(err, "give tls a certificate and its key, in PEM")
	}
	end := certificate.Leaf.NotAfter
	found := "it is good until " + end.Format(time.DateOnly)
	if end.Before(now) {
		return failed(errors.New("it expired on "+end.Format(time.DateOnly)), renew)
	}
	if end.Sub(now) < expiryNotice {
		return warning(found, renew)
	}
	return ok(found)
}

// secretsOf returns the secrets that a configuration names. It leaves out the secrets of tokens, which checkAccess checks
// by their own rules.
func secretsOf(c *config.Config) (all []document.Secret) {
	for _, r := range c.Repos {
		if r.Host != nil {
			all = append(all, r.Host.Secrets()...)
		}
	}
	for _, p := range c.Pools {
		for _, name := range slices.Sorted(maps.Keys(p.Secrets)) {
			all = append(all, p.Secrets[name])
		}
	}
	for _, w := range c.Webhooks {
		all = append(all, w.Secret)
	}
	for _, s := range c.Slack {
		all = append(all, s.URL)
	}
	if c.Access.OIDC != nil {
		all = append(all, c.Access.OIDC.ClientSecret)
	}
	return all
}

func checkSecrets(secrets []document.Secret) Finding {
	var errs []error
	for _, s := range secrets {
		_, err := s.Read()
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return failed(err, "provide them, or run this as the service's user and with its variables")
	}
	return ok(format.Count(len(secrets), "secret") + " can be read")
}
