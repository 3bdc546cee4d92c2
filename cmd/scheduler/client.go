package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/protocol/apijson"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/types"
)

// clientTimeout is beyond the service's own deadlines, which give the better message.
const clientTimeout = 6 * time.Minute

// remote is what the commands that talk to a service share.
type remote struct {
	*client.Client
	cmd *cobra.Command
	serverFlags
	repo, commit string
	json         bool
	// unbounded is set for a command that may wait as long as it is let.
	unbounded bool
}

// clientCommand gives a command the flags of a client. The caller may add more.
func clientCommand(cmd *cobra.Command, run func(context.Context, *remote, []string) error) *remote {
	r := &remote{cmd: cmd}
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	r.addTo(cmd.Flags())
	cmd.Flags().BoolVar(&r.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := r.connect(); err != nil {
			return err
		}
		ctx := cmd.Context()
		if !r.unbounded {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, clientTimeout)
			defer cancel()
		}
		return r.InWords(run(ctx, r, args))
	}
	return r
}

func (r *remote) connect() error {
	o, err := r.options()
	if err == nil {
		r.Client, err = client.New(o)
	}
	return err
}

// serverFlags say where a service is, and how to be let in.
type serverFlags struct{ server, tokenFile, caFile string }

func (f *serverFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.server, "server", "", "the service's `URL` (default: $SCHEDULER_SERVER, or "+client.DefaultServer+")")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` that holds a token (default: $SCHEDULER_TOKEN holds one)")
	flags.StringVar(&f.caFile, "ca-file", "", "a `file` with a certificate to trust (default: $SCHEDULER_CA_FILE)")
}

func (f *serverFlags) options() (client.Options, error) {
	o := client.Options{
		Server: cmp.Or(f.server, os.Getenv("SCHEDULER_SERVER")),
		Token:  os.Getenv(client.TokenVariable), CAFile: cmp.Or(f.caFile, os.Getenv("SCHEDULER_CA_FILE")),
	}
	if f.tokenFile != "" {
		data, err := document.ReadFile(f.tokenFile)
		if o.Token = strings.TrimPrefix(string(data), "\uFEFF"); err != nil || strings.TrimSpace(o.Token) == "" {
			return o, cmp.Or(err, fmt.Errorf("%s is empty, and should hold a token", f.tokenFile))
		}
	}
	o.Token = strings.TrimSpace(o.Token)
	return o, nil
}

func (r *remote) withRepo() *remote {
	r.cmd.Flags().StringVar(&r.repo, "repo", "", "the repository's `name`, or its last part, if the service has several")
	r.completeFlag("repo", repoNames)
	return r
}

func (r *remote) withCommit(usage string) *remote {
	r.cmd.Flags().StringVar(&r.commit, "commit", "", usage)
	r.completeFlag("commit", branchNames)
	return r.withRepo()
}

const atCommit = "a `hash`, which may be short, a branch or a tag (default: the main branch's head)"

// needs wants from least to most arguments, and says which if there are not. A most below zero sets no limit.
func needs(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("give %s; see \"%s --help\"", what, cmd.CommandPath())
		}
		return nil
	}
}

// show prints an answer as JSON, or else has text print it.
func (r *remote) show(answer proto.Message, err error, text func(*table)) error {
	if err != nil {
		return err
	} else if r.json {
		data, err := apijson.Marshal(answer)
		if err == nil {
			_, err = fmt.Printf("%s\n", data)
		}
		return err
	}
	t := newTable()
	text(t)
	return t.Flush()
}

// say tells a person of progress, beside the result.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, report.Clean(fmt.Sprintf(format, args...)))
}

func (r *remote) patiently(ctx context.Context, call func() error) error {
	return client.Patiently(ctx, call, func(err error) { say("The service does not answer (%v). Trying again.", err) })
}

// table prints aligned columns, in which users' text can do nothing to a terminal.
type table struct{ *tabwriter.Writer }

func newTable() *table { return &table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)} }

func (t *table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		cells[i] = report.Clean(cell)
	}
	_, _ = fmt.Fprintln(t, strings.Join(cells, "\t")) // Flush reports it
}

func (t *table) line(format string, args ...any) { t.row(fmt.Sprintf(format, args...)) }

// list prints a heading and rows, or else says that there are none.
func list[T any](t *table, items []T, none, heading string, row func(T) []string) {
	if len(items) == 0 {
		t.row(none)
		return
	}
	t.row(strings.Split(heading, "|")...)
	for _, item := range items {
		cells := row(item)
		for i := range cells[:len(cells)-1] {
			cells[i] = cmp.Or(cells[i], "-")
		}
		t.row(cells...)
	}
}

func short(commit string) string { return types.CommitID(commit).Short() }

func ago(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return report.Ago(t.AsTime())
}

// pages gathers up to limit items, or all of them for zero. It returns the token that would go on.
func pages[T any](limit int, token string, get func(size int32, token string) ([]T, string, error)) (all []T, next string, _ error) {
	const largest = 1000
	for {
		some, next, err := get(int32(min(largest, cmp.Or(max(0, limit-len(all)), largest))), token)
		if all, token = append(all, some...), next; err != nil || next == "" || limit > 0 && len(all) >= limit {
			return all, next, err
		}
	}
}
