package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/scheduler/scheduler/internal/core/shard"
	"github.com/scheduler/scheduler/internal/core/spec"
)

const (
	// maxSplitBytes bounds the list that split reads, and maxShards is well above what a tasks file allows.
	maxSplitBytes = 256 << 20
	maxShards     = 1 << 16
)

func splitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "split",
		Short: "Print this shard's part of a list of tests, files or packages",
		Long: `Split reads names on standard input, one a line, and prints those that this
shard should run. The parts are balanced by the durations of earlier runs. All
shards of a commit divide a list alike, so each name goes to exactly one.
In a task without shards, it prints all names.`,
		Example: `  go list ./... | scheduler split
  find tests -name 'test_*.py' | scheduler split`,
		Args: cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the part as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		own, count, err := shardFromEnvironment()
		if err != nil {
			return err
		}
		timings, err := readTimings(os.Getenv(spec.TimingsVariable))
		if err != nil {
			return err
		}
		names, err := readNames(cmd.InOrStdin())
		if err != nil {
			return err
		}
		shardOf := shard.Divide(names, count, timings)
		part := []string{}
		for _, name := range names {
			if shardOf[name] == own {
				part = append(part, name)
				delete(shardOf, name) // A name that is listed twice runs once.
			}
		}
		if len(part) == 0 {
			cmd.PrintErrf("warning: shard %d of %d gets none of the %d names\n", own, count, len(names))
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), splitResult{Shard: own, Shards: count, Names: part})
		}
		_, err = io.WriteString(cmd.OutOrStdout(), strings.Join(append(part, ""), "\n"))
		return err
	}
	return cmd
}

// splitResult is the output of "split --json".
type splitResult struct {
	Shard  int      `json:"shard"`
	Shards int      `json:"shards"`
	Names  []string `json:"names"`
}

func shardFromEnvironment() (own, count int, _ error) {
	ownText, countText := os.Getenv(spec.ShardVariable), os.Getenv(spec.ShardsVariable)
	if ownText == "" && countText == "" {
		return 1, 1, nil
	}
	// A text that is no number gives 0, which is refused below.
	own, _ = strconv.Atoi(ownText)
	count, _ = strconv.Atoi(countText)
	if own < 1 || own > count || count > maxShards {
		return 0, 0, fmt.Errorf("%s must be a number from 1 to %s, which is at most %d; they are %q and %q",
			spec.ShardVariable, spec.ShardsVariable, maxShards, ownText, countText)
	}
	return own, count, nil
}

// readTimings fails if the file is named and cannot be read, since this shard would then divide differently from the others.
func readTimings(path string) (timings []shard.Timing, _ error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &timings)
	}
	if err != nil {
		return nil, fmt.Errorf("read the timings %s, which %s names: %w", path, spec.TimingsVariable, err)
	}
	return timings, nil
}

// readNames returns the lines that are not blank, without the space around them.
func readNames(input io.Reader) ([]string, error) {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxSplitBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read standard input: %w", err)
	}
	if len(content) > maxSplitBytes {
		return nil, fmt.Errorf("standard input has more than the limit of %d MiB", maxSplitBytes>>20)
	}
	names := strings.Split(string(content), "\n")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
}
