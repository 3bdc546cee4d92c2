package service

import (
	"context"
	"errors"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/overlay"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// readOverlay returns nil if there are no paths.
func readOverlay(ctx context.Context, store *cas.Store, origins []repo.Origin, paths []string) (*overlay.Overlay, error) {
	switch {
	case len(paths) == 0:
		return nil, nil
	case len(origins) > 1:
		return nil, errors.New("--overlay needs one repository; name it with --repo")
	}
	return overlay.Read(ctx, store, origins[0].WorkTree, paths)
}

// overlaidSource is a source whose commits have an overlay.
type overlaidSource struct {
	loop.Source
	overlay      *overlay.Overlay
	checkoutName string
}

// URL passes on where the repository is now, which the embedded interface would hide.
func (s overlaidSource) URL() string { return s.Source.(interface{ URL() string }).URL() }

func (s overlaidSource) Inputs(ctx context.Context, state types.RepoState, wanted spec.Inputs) (types.Digest, error) {
	files, err := s.Source.Inputs(ctx, state, wanted)
	if err != nil {
		return types.Digest{}, err
	}
	return s.overlay.Apply(ctx, files, wanted, s.checkoutName)
}
