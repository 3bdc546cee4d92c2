package swarming

import (
	"path"
	"slices"

	api "go.chromium.org/luci/swarming/proto/api_v2"

	"github.com/scheduler/scheduler/types"
)

// wrapperScript runs a task's command, and then copies its test reports and its outputs to the bot's folder for outputs.
// Swarming's own list of outputs will not do: it takes no patterns, and cannot tell a new report from one among the inputs.
//
// Its first line names its arguments, which the command follows. The lists among them have one entry a line.
//
//   - A report counts if it is newer than the file "start". The time of a file only moves every few milliseconds,
//     so the loop waits until it has.
//   - At a time limit the bot sends TERM to this shell alone, and KILL after a grace period. The shell can pass the
//     signal on only while the command runs in the background, where it would ignore INT and QUIT unless told otherwise.
//   - The signal ends "wait" early, and so the shell waits again until the command has gone.
//   - Like the bot, it makes a missing working directory, and copies the target of a link in place of the link.
const wrapperScript = `to=$1 directory=$2 report_folders=$3 reports=$4 output_folders=$5 outputs=$6 excluded=$7; shift 7
marks=$(mktemp -d) && : >"$marks/start" || exit
until touch "$marks/now" || exit; [ -n "$(find "$marks/now" -newer "$marks/start")" ]; do :; done
trap 'signaled=yes; kill -TERM $! 2>/dev/null' TERM
(trap - INT QUIT; [ "$directory" = ./. ] || { mkdir -p "$directory" && cd "$directory"; } && exec "$@") &
while signaled=; wait $!; status=$?; [ -n "$signaled" ] && kill -0 $! 2>/dev/null; do :; done
list() { folders=$1; shift; printf '%s\n' "$folders" | while IFS= read -r folder; do find -H "$folder" "$@" 2>/dev/null; done; }
copy() {
	while IFS= read -r file; do
		{ [ -d "$1/${file%/*}" ] || mkdir -p "$1/${file%/*}"; } && { [ -e "$1/$file" ] || cp -RLp "$file" "$1/$file"; }
	done
}
[ -z "$reports" ] || list "$report_folders" -type f -newer "$marks/start" | grep -E "$reports" | copy "$to/` + types.ReportsFolder + `"
export LC_ALL=C
[ -z "$outputs" ] || list "$output_folders" \( -type f -o -type l \) | grep -E "$outputs" | grep -Ev "$excluded" | copy "$to"
rm -rf "$marks"
exit $status`

// addCommand adds a task's command, its working directory and its outputs. The command runs within wrapperScript only if
// it has to, since that needs a bot with sh.
func addCommand(p *api.TaskProperties, r *types.TaskRequest) (err error) {
	var outputs, excluded selection
	if needsOutputPatterns(r) {
		outputs, excluded, err = selectOutputs(r)
		if err != nil {
			return err
		}
	} else {
		p.Outputs = cleanPaths(r.Outputs)
	}
	p.Command = slices.Concat(r.Command, r.ExtraArgs)
	directory := path.Clean(r.WorkingDirectory)
	if len(r.Reports) == 0 && !needsOutputPatterns(r) {
		if directory != "." {
			p.RelativeCwd = directory
		}
		return nil
	}
	// The script's paths are relative to the task's folder, so it starts there.
	reports := selectReports(r.Reports)
	p.Command = slices.Concat([]string{
		"sh", "-c", wrapperScript, "sh", outDirPlaceholder, "./" + directory, reports.folderLines(), reports.expressionLines(),
		outputs.folderLines(), outputs.expressionLines(), excluded.expressionLines(),
	}, p.Command)
	return nil
}
