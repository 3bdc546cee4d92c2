package swarming

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// keepReportsScript runs a task's command, and then copies its test reports to the bot's folder for outputs. Swarming's
// own list of outputs will not do: it takes no patterns, and cannot tell a new report from one among the inputs.
//
// Its arguments are the folder for the reports, a regular expression for their paths, the folders in which to look
// (one a line), and the command.
//
//   - A report counts if it is newer than the file "start". The time of a file only moves every few milliseconds,
//     so the loop waits until it has.
//   - At a time limit the bot sends TERM to this shell alone, and KILL after a grace period. The shell can pass the
//     signal on only while the command runs in the background, where it would ignore INT and QUIT unless told otherwise.
//   - The signal ends "wait" early, and so the shell waits again until the command has gone.
const keepReportsScript = `to=$1 pattern=$2 folders=$3; shift 3
marks=$(mktemp -d) && : >"$marks/start" || exit
until touch "$marks/now" || exit; [ -n "$(find "$marks/now" -newer "$marks/start")" ]; do :; done
trap 'signaled=yes; kill -TERM $! 2>/dev/null' TERM
(trap - INT QUIT; exec "$@") &
while signaled=; wait $!; status=$?; [ -n "$signaled" ] && kill -0 $! 2>/dev/null; do :; done
printf '%s\n' "$folders" | while IFS= read -r folder; do find -H "$folder" -type f -newer "$marks/start" 2>/dev/null; done |
	grep -E "$pattern" | while IFS= read -r file; do mkdir -p "$to/${file%/*}" && cp "$file" "$to/$file"; done
rm -rf "$marks"
exit $status`

// commandOf returns a task's whole command, within keepReportsScript if the task has reports.
func commandOf(r *types.TaskRequest) []string {
	command := slices.Concat(r.Command, r.ExtraArgs)
	if len(r.Reports) == 0 {
		return command
	}
	var expressions, folders []string
	for _, pattern := range r.Reports {
		pattern = "./" + path.Clean(pattern)
		expressions = append(expressions, expressionOf(pattern))
		if wildcard := strings.IndexAny(pattern, "*?"); wildcard >= 0 {
			pattern = pattern[:strings.LastIndex(pattern[:wildcard], "/")]
		}
		folders = append(folders, pattern)
	}
	return slices.Concat([]string{
		"sh", "-c", keepReportsScript, "sh", outDirPlaceholder + "/" + types.ReportsFolder,
		"^(" + strings.Join(expressions, "|") + ")$", strings.Join(folders, "\n"),
	}, command)
}

// wildcards turns the wildcards of a quoted pattern into an extended regular expression.
var wildcards = strings.NewReplacer(`/\*\*/`, `/(.*/)?`, `\*`, `[^/]*`, `\?`, `[^/]`)

func expressionOf(pattern string) string {
	if folder, all := strings.CutSuffix(pattern, "/**"); all {
		pattern = folder + "/**/*"
	}
	return wildcards.Replace(regexp.QuoteMeta(pattern))
}
