package proctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

// InstallProgram builds the scheduler program and puts it in PATH. Call it from TestMain. Unlike a test binary that
// runs main, this build contains no test code. It has the race detector if the test does.
//
// InstallProgram also clears the variables that would point the program at the user's trace collector, emulators or
// Google credentials.
func InstallProgram() (remove func()) {
	dir := assert.Must(os.MkdirTemp("", "scheduler"))
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", dir, "github.com/scheduler/scheduler/cmd/scheduler")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || strings.HasSuffix(name, "_EMULATOR_HOST") {
			_ = os.Unsetenv(name)
		}
	}
	// A search for Google credentials fails at this missing file, and so never reaches a metadata server.
	_ = os.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(dir, "none"))
	_ = os.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func() { _ = os.RemoveAll(dir) }
}
