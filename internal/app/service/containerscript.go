package service

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
)

// A container sees no file of this machine, so the user's script has to travel inside the task's command.

// maxCarriedBytes keeps a script, once it is escaped, within the size that Linux allows one argument.
const maxCarriedBytes = 100_000

// writeAndRun is like copyAndRun, but $1 is the file's content, as a format for printf.
const writeAndRun = `{ mkdir -p "$(dirname "$2")" && rm -f "$2" && printf "$1" >"$2" && chmod +x "$2"; } || exit 125; shift 2; exec "$@"`

// carriedFolder is where a script from outside the working tree is put, among the commit's files.
const carriedFolder = ".scheduler-script"

// systemPath matches the paths that mean a file of the image, although this machine has such a file too.
var systemPath = regexp.MustCompile(`^/(s?bin|usr|opt|lib\w*|etc)/`)

// carryScript returns a command that writes a file of this machine to command[i], and then runs the command.
func carryScript(command []string, i int, path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxCarriedBytes+1))
	if err != nil {
		return nil, err
	}
	format := printfFormat(content)
	if len(format) > maxCarriedBytes {
		return nil, fmt.Errorf("%s is too large to be carried into the container; commit it, or put it in the image", path)
	}
	return slices.Concat([]string{"sh", "-c", writeAndRun, "sh", format, command[i]}, command), nil
}

// printfFormat returns the format with which printf prints some bytes. It also escapes what could be taken for an
// option, or for one of a command's placeholders.
func printfFormat(content []byte) string {
	var format strings.Builder
	for i, b := range content {
		if b < ' ' && b != '\n' || b > '~' || strings.IndexByte(`\%<$`, b) >= 0 || i == 0 {
			fmt.Fprintf(&format, `\%03o`, b)
		} else {
			format.WriteByte(b)
		}
	}
	return format.String()
}
