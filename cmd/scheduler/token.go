package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/types"
)

func tokenCommand() *cobra.Command {
	group := &cobra.Command{
		Use: "token", Short: "Create, list or revoke access tokens", Args: cobra.NoArgs,
		Long: `These commands work on the service's store, so give them the --data, --config or
--repo that "scheduler serve" has. The service may be running.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	revoke := tokenStoreCommand(&cobra.Command{Use: "revoke NAME", Short: "Revoke a token", Args: wantArgs(1, 1, "one token's name")}, revokeToken)
	group.AddCommand(createTokenCommand(), tokenStoreCommand(&cobra.Command{Use: "list", Short: "List the tokens", Args: cobra.NoArgs}, listTokens), revoke)
	return group
}

// tokenStore is a service's store, opened by one of the token commands.
type tokenStore struct {
	db.DB
	options service.Options
	// location names the store in messages.
	location string
	// tokens holds the stored tokens by name, as they were when the command started.
	tokens map[string]*types.Token
	json   bool
}

// tokenStoreCommand makes cmd open the service's store and call run. It does not use the API, so that the first token
// can be made without one.
func tokenStoreCommand(cmd *cobra.Command, run func(context.Context, *tokenStore, []string) error) *cobra.Command {
	s := &tokenStore{}
	flags := &serviceFlags{set: cmd.Flags()}
	flags.addLocationFlags()
	cmd.Flags().BoolVar(&s.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		s.options, err = flags.options()
		if err != nil {
			return err
		}
		s.options.Log = newLog(false)
		s.DB, s.location, err = service.OpenStore(cmd.Context(), s.options)
		if err != nil {
			return err
		}
		defer s.Close()
		state, err := s.State(cmd.Context(), db.Tokens)
		if err != nil {
			return err
		}
		s.tokens = state.Tokens
		return run(cmd.Context(), s, args)
	}
	return cmd
}

// localActor names the user of this machine, for the list of changes.
func localActor() types.Actor {
	return types.Actor(strings.TrimSuffix("local:"+client.UserName(), ":"))
}

// configuredNames lists the tokens that the configuration file defines. They are not in the store.
func (s *tokenStore) configuredNames() []string {
	return mapToStrings(s.options.Access.Tokens, func(t access.ConfiguredToken) string { return t.Name })
}

// set stores a token, or deletes it if token is nil. The same write records who made the change.
func (s *tokenStore) set(ctx context.Context, name string, token *types.Token, action types.Action) error {
	change := &types.Change{Time: time.Now().UTC(), By: localActor(), Action: action, Subject: name}
	return s.Write(ctx, db.Batch{State: db.State{Tokens: map[string]*types.Token{name: token}, Changes: map[string]*types.Change{db.NewKey(): change}}})
}

// tokenJSON is a token as --json prints it.
type tokenJSON struct {
	Name      string       `json:"name"`
	Role      types.Role   `json:"role"`
	Pools     []types.Pool `json:"pools"`
	CreatedBy types.Actor  `json:"created_by"`
	Created   time.Time    `json:"created"`
	Expires   time.Time    `json:"expires,omitzero"`
	// Token is the secret. Only "token create" prints it, since the store keeps just its hash.
	Token string `json:"token,omitempty"`
}

func newTokenJSON(t *types.Token, secret string) tokenJSON {
	return tokenJSON{t.Name, t.Role, append([]types.Pool{}, t.Pools...), t.CreatedBy, t.Created, t.Expires, secret}
}

func createTokenCommand() *cobra.Command {
	var role, name, lifetime string
	var pools []string
	cmd := tokenStoreCommand(&cobra.Command{
		Use: "create", Short: "Make a token, and print the command that uses it", Args: cobra.NoArgs,
		Long:    "Create prints the token to standard output, and the rest to standard error. Only its hash is kept.",
		Example: "  scheduler token create --role editor --name deploy-bot --config config.yaml",
	}, func(ctx context.Context, s *tokenStore, _ []string) error {
		token := &types.Token{Name: cmp.Or(name, role+"-"+strings.ToLower(rand.Text()[:6])), Role: types.Role(role), CreatedBy: localActor(), Created: time.Now().UTC().Truncate(time.Second)}
		for _, pool := range pools {
			token.Pools = append(token.Pools, types.Pool(pool))
		}
		if lifetime != "" {
			d, err := document.ParseDuration(lifetime)
			if err != nil {
				return fmt.Errorf("--for %w", err)
			}
			token.Expires = token.Created.Add(d)
		}
		return s.create(ctx, token)
	})
	cmd.Flags().StringVar(&role, "role", "", "what it may do: viewer, editor or worker")
	cmd.Flags().StringVar(&name, "name", "", "the `name` under which its changes are recorded (default: from the role)")
	cmd.Flags().StringArrayVar(&pools, "pool", nil, "bind a worker's token to this `pool`; may be repeated")
	cmd.Flags().StringVar(&lifetime, "for", "", "let it expire after this `time`, such as 12h or 90d")
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"viewer", "editor", "worker"}, cobra.ShellCompDirectiveNoFileComp)) // it fails only for an unknown flag
	return cmd
}

func (s *tokenStore) create(ctx context.Context, token *types.Token) error {
	switch {
	case !access.IsRole(token.Role):
		return errors.New("--role must be viewer, editor or worker")
	case len(token.Pools) > 0 && token.Role != types.RoleWorker:
		return errors.New("--pool is only for the role worker")
	case !access.TokenName.MatchString(token.Name):
		return errors.New(`--name must be up to 64 letters, digits, "_", ".", "@" and "-"`)
	case slices.Contains(s.configuredNames(), token.Name):
		return fmt.Errorf("the configuration has a token %q; give another --name", token.Name)
	case s.tokens[token.Name] != nil:
		return fmt.Errorf("there is already a token %q; revoke it first, or give another --name", token.Name)
	}
	for _, pool := range token.Pools {
		if s.options.ConfigFile != "" && !slices.ContainsFunc(s.options.Pools, func(p config.Pool) bool { return p.Name == pool && p.Executor == "" }) {
			printNote("warning: the configuration has no pool %q of the service's own workers", pool)
		}
	}
	var secret string
	secret, token.Hash = access.NewSecret()
	if err := s.set(ctx, token.Name, token, types.ActionCreateToken); err != nil {
		return err
	}
	if s.json {
		return printJSON(os.Stdout, newTokenJSON(token, secret))
	}
	printNote("Made the %s token %q in %s. It is shown only now:", token.Role, token.Name, s.location)
	_, err := fmt.Println(secret)
	use, command := "Sign in to the pages with it, or run:", "status"
	if token.Role == types.RoleWorker {
		use, command = "On each machine, run:", "worker"
	}
	server := client.DefaultServer
	if s.options.TLS != (config.TLS{}) {
		server = strings.Replace(server, "http:", "https:", 1)
	}
	printNote("%s", use)
	printNote("  SCHEDULER_TOKEN=%s scheduler %s --server %s", secret, command, cmp.Or(s.options.PublicURL, server))
	return err
}

func listTokens(_ context.Context, s *tokenStore, _ []string) error {
	all := []tokenJSON{}
	for _, name := range slices.Sorted(maps.Keys(s.tokens)) {
		all = append(all, newTokenJSON(s.tokens[name], ""))
	}
	if names := s.configuredNames(); len(names) > 0 {
		defer printNote("The configuration also has: %s.", strings.Join(names, ", "))
	}
	if s.json {
		return printJSON(os.Stdout, map[string][]tokenJSON{"tokens": all})
	}
	t := newTable()
	printList(t, all, "There are no tokens in "+s.location+".", "NAME|ROLE|POOLS|CREATED BY|CREATED|EXPIRES", func(token tokenJSON) []string {
		expires := "never"
		if !token.Expires.IsZero() {
			expires = format.Ago(token.Expires)
		}
		pools := mapToStrings(token.Pools, func(p types.Pool) string { return string(p) })
		return []string{token.Name, string(token.Role), strings.Join(pools, " "), string(token.CreatedBy), format.Ago(token.Created), expires}
	})
	return t.Flush()
}

func revokeToken(ctx context.Context, s *tokenStore, args []string) error {
	token := s.tokens[args[0]]
	if slices.Contains(s.configuredNames(), args[0]) && token == nil {
		return fmt.Errorf("the token %q is the configuration's: take it out of access.tokens, and send the service HUP", args[0])
	}
	if token == nil {
		return fmt.Errorf("there is no token %q in %s", args[0], s.location)
	}
	if err := s.set(ctx, token.Name, nil, types.ActionRevokeToken); err != nil {
		return err
	}
	if s.json {
		return printJSON(os.Stdout, newTokenJSON(token, ""))
	}
	_, err := fmt.Printf("The token %q is revoked. A running service refuses it within 5 seconds.\n", token.Name)
	return err
}
