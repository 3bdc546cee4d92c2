package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/scheduler/scheduler/types"
)

// Supplier is the service, as a worker sees it during the checkout for one task.
type Supplier interface {
	// ReadPack writes the result of the mirror's WritePack or, given a submodule's path, of WriteSubmodulePack.
	ReadPack(ctx context.Context, submodule string, have []string, to io.Writer) (Pack, error)
	// Parts returns the result of the mirror's Parts. A service that is too old for that gives errors.ErrUnsupported.
	Parts(ctx context.Context, skipLFS bool) ([]Part, error)
	// FetchTree copies a tree from the service's content store to the worker's.
	FetchTree(ctx context.Context, tree types.Digest) error
}

// Checkout updates the replica, and then makes a checkout as Mirror.CheckoutFor does. What the service cannot supply is
// fetched from its own host, with this machine's credentials.
func (r Replica) Checkout(ctx context.Context, request *types.TaskRequest, dir string, service Supplier) error {
	commit := request.Checkout.Commit
	c := &checkout{dir: dir, forImage: request.Image != "", finder: partFinder{externals: r.Externals, skipLFS: skipsLFS(), noNetwork: request.NoNetwork}}
	fetch := func(have []string, to io.Writer) (Pack, error) { return service.ReadPack(ctx, "", have, to) }
	if err := r.receive(ctx, commit, fetch, func() error { return c.cloneAt(ctx, r.Dir, string(r.Origin), commit, dir) }); err != nil {
		return err
	}
	return c.complete(ctx, func() error {
		parts, err := service.Parts(ctx, c.finder.skipLFS)
		if errors.Is(err, errors.ErrUnsupported) {
			// Such a service does not say whether the commit is trusted, and has always left all this to its workers.
			return c.addFound(ctx, func() error { return c.finder.addRepository(ctx, r.Dir, string(r.Origin), *request.Checkout) })
		}
		for i := 0; err == nil && i < len(parts); i++ {
			err = r.addPart(ctx, c, parts[i], service)
		}
		return err
	})
}

// addPart adds one of the parts that the service has described.
func (r Replica) addPart(ctx context.Context, c *checkout, part Part, service Supplier) (err error) {
	if !objectName.MatchString(string(part.Commit)) {
		return fmt.Errorf("%q is no commit", part.Commit)
	}
	switch {
	case part.Missing != "":
		reason := part.Missing
		part.Missing = ""
		err = c.addFound(ctx, func() error { return c.finder.addSubmodule(ctx, part) })
		if part.isAnonymous() {
			return err
		}
		return withServicesReason(err, reason)
	case part.Path == "":
		part.bare, err = filepath.Abs(r.Dir)
	default:
		err = r.Externals.use(ctx, fromService, part.URL, func(s shelf) error {
			part.bare = s.bare()
			fetch := func(have []string, to io.Writer) (Pack, error) { return service.ReadPack(ctx, part.Path, have, to) }
			return Replica{Dir: part.bare}.receive(ctx, part.Commit, fetch, func() error { return c.cloneSubmodule(ctx, part) })
		})
	}
	if err == nil {
		err = r.addLFSFiles(ctx, c, part, service)
	}
	return part.explain(err)
}

func (r Replica) addLFSFiles(ctx context.Context, c *checkout, part Part, service Supplier) (err error) {
	files := part.LFSFiles
	switch {
	case part.LFSMissing != "":
		files, err = c.finder.gatherOnlyLFSFiles(ctx, part)
		err = withServicesReason(err, part.LFSMissing)
	case !files.IsEmpty():
		err = service.FetchTree(ctx, files)
	}
	if err != nil {
		return err
	}
	return c.placeLFSFiles(ctx, files, c.folderOf(part))
}

func (f *partFinder) gatherOnlyLFSFiles(ctx context.Context, part Part) (types.Digest, error) {
	index, err := f.readIndex(ctx, part)
	if err != nil {
		return types.Digest{}, err
	}
	defer index.remove()
	return f.externals.gatherLFSFiles(ctx, f.origin, index)
}

// withServicesReason adds why the service could not fetch something to the error of the worker's own try. The service's
// reason comes first, since that is usually the one to mend.
func withServicesReason(err error, reason string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("on the service: %.900s; on the worker: %w", reason, err)
}
