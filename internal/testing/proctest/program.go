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

// InstallProgram is for a TestMain. It builds the program, so that nothing of the tests is in it, and puts it in
// PATH. It also keeps it from any collector, emulator or credentials that the environment names.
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
	// Should anything look for credentials, it fails here and asks no metadata server.
	_, _ = os.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(dir, "none")), os.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func() { _ = os.RemoveAll(dir) }
}
