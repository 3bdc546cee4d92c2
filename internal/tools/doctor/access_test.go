package doctor

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestSomebodyBesidesTheWorkersMustBeAbleToAuthenticate(t *testing.T) {
	const workers = "tokens: {lab: {role: worker, secret: {file: secret}}}"
	for _, c := range []struct {
		access string
		stored types.Role
		want   Status
	}{
		{workers, "", Failed},
		{"required: true", types.RoleWorker, Failed},
		{workers + ", anonymous: viewer", "", Warning},
		{workers, types.RoleEditor, OK},
		{"tokens: {board: {role: viewer, secret: {file: secret}}}", "", OK},
		{"", types.RoleWorker, OK},
	} {
		dir := t.TempDir()
		gittest.WriteFiles(t, dir, gittest.Files{"secret": "a-secret-that-is-long-enough", "config.yaml": "repos: [{url: .}]\naccess: {" + c.access + "}"})
		o := service.Options{
			Config: assert.Must(config.Read(filepath.Join(dir, "config.yaml"))), Data: filepath.Join(dir, "data"), Listen: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler),
		}
		if c.stored != "" {
			store, _, err := service.OpenStore(t.Context(), o)
			assert.Equal(t, "opening the store", err, nil)
			token := db.Batch{State: db.State{Tokens: map[string]*types.Token{"stored": {Name: "stored", Role: c.stored}}}}
			assert.Equal(t, "storing a token", []error{store.Write(t.Context(), token), store.Close()}, []error{nil, nil})
		}
		assert.Equal(t, c.access+" with a stored "+string(c.stored), checkAccess(t.Context(), o).Status, c.want)
	}
}
