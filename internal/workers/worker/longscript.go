package worker

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
)

// maxArgumentBytes is the longest argument that Linux passes to a program.
const maxArgumentBytes = 128<<10 - 1

var (
	shellProgram = regexp.MustCompile(`^(ba|da)?sh$`)
	// scriptFlag matches "-c", also when it is joined with other options as in "-ec".
	scriptFlag = regexp.MustCompile(`^-[a-z]*c$`)
)

// moveLongScriptToFile changes a command of the form "sh -c SCRIPT" whose script is too long for an argument. It
// writes the script to a file beside the task's folder, and makes the shell read that file. Any other command stays
// as it is.
func (s *slot) moveLongScriptToFile(argv []string) error {
	if len(argv) < 3 || len(argv[2]) <= maxArgumentBytes || !shellProgram.MatchString(filepath.Base(argv[0])) || !scriptFlag.MatchString(argv[1]) {
		return nil
	}
	path := filepath.Join(s.dir, "script")
	if err := cmp.Or(removeAll(path), os.WriteFile(path, []byte(argv[2]), 0o600)); err != nil {
		return err
	}
	// Unlike "sh FILE", the dot command keeps $0 and the arguments as they are with "sh -c".
	argv[2] = ". " + shell.Quote(filepath.ToSlash(path))
	return nil
}
