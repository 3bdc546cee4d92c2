package process

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestAFilterMayFinishTheLog(t *testing.T) {
	// The test stops the command once it has written its ID, and the filters are running by then.
	const hang = `echo end; sleep 0.3; echo $$ >"$PIDS"; exec sleep 600`
	for name, c := range map[string]struct{ script, want string }{
		"at once":            {`exec > >(cat); echo end`, "end\n"},
		"slow":               {`exec > >(while read -r line; do sleep 0.01; echo "$line"; done); yes | head -n 30`, strings.Repeat("y\n", 30)},
		"beside a server":    {`exec > >(sort | tr a-z A-Z) 2>&1; sleep 600 & echo end`, "END\n"},
		"from a named pipe":  {`mkfifo p; sort -n p | tail -n 1 & exec >p; seq 300000`, "300000\n"},
		"merging its files":  {`mkfifo p; sort -n -S 64K -T . p | tail -n 1 & exec >p; seq 300000`, "300000\n"},
		"after a kill":       {`exec > >(sleep 0.1; cat); echo end; kill -9 $$`, "end\n"},
		"that never ends":    {`exec > >(cat; exec sleep 600); echo end`, "end\n"},
		"stopped":            {`exec > >(text=$(cat); echo "$text"); ` + hang, "end\n"},
		"stopped pipeline":   {`{ ` + hang + `; } | grep end | sort`, "end\n"},
		"stopped with 2>&1":  {`{ ` + hang + `; } 2>&1 | cat | { text=$(cat); echo "$text"; }`, "end\n"},
		"stopped, no filter": {`{ ` + hang + `; } | { read -r; read -r; sleep 1; echo uploaded; }`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			command := f.command("bash", "-c", c.script)
			command.Grace = time.Hour
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if strings.HasPrefix(name, "stopped") {
				go func() {
					defer cancel()
					proctest.PIDs(t, f.pids, 1)
				}()
			}
			_, log := f.run(ctx, command)
			assert.Equal(t, "the log", log, c.want)
		})
	}
}

func TestAFilterMayFinishTheLogAfterTheServiceHasDied(t *testing.T) {
	f := newFixture(t)
	command := f.command("bash", "-c", `exec > >(echo $$ >>"$PIDS"; text=$(cat); sleep 0.2; echo "$text"); echo end; echo $$ >>"$PIDS"; exec sleep 600`)
	command.OnStart = func() {
		proctest.PIDs(t, f.pids, 2)
		assert.Equal(t, "closing the supervisor's input", f.input.Close(), nil)
	}
	_, log := f.run(t.Context(), command)
	assert.Equal(t, "the log", log, "end\n")
}
