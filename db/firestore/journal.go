package firestore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/firestore"
	"golang.org/x/sync/errgroup"
)

const (
	// pageBytes is the greatest size of a journal's page, which is one document.
	pageBytes = 900 << 10
	// orphanPageAge is the age at which a page that the root does not name is deleted. It is far longer than any
	// writer takes between writing its pages and committing.
	orphanPageAge = time.Hour
)

// journal makes a batch atomic that is too large for one commit. It works in three steps.
//
//  1. The writer stores the changes in pages, in a collection that queries do not read. A crash at this point leaves
//     only orphan pages, which a later writer deletes.
//  2. One small commit checks the leader and the versions, and names the journal in the root. From this commit on, the
//     batch counts as stored.
//  3. The pages are applied in order. One commit for each makes its changes, deletes it, and advances Done in the root,
//     so each page is applied exactly once even if several processes try.
//
// Every reader and writer that finds a journal in the root carries out step 3 before anything else. So nobody sees a
// part of a batch, and the batch is completed even if its writer has crashed.
type journal struct {
	// ID is random. The names of the pages are derived from it.
	ID string `firestore:"id"`
	// Pages is the number of pages.
	Pages int `firestore:"pages"`
	// Done is the number of pages that have been applied.
	Done int `firestore:"done"`
}

func (s *store) pageRef(j *journal, index int) *firestore.DocumentRef {
	return s.collection(journalCollection).Doc(partName(j.ID, index))
}

func (s *store) writeByJournal(ctx context.Context, changes []change) error {
	if err := s.deleteOrphanPages(ctx, orphanPageAge); err != nil {
		return err
	}
	pages := split(changes, pageBytes)
	j := &journal{ID: rand.Text(), Pages: len(pages)}
	writers, writersCtx := errgroup.WithContext(ctx)
	writers.SetLimit(maxConcurrentCalls)
	for i, page := range pages {
		writers.Go(func() error {
			data, err := json.Marshal(page)
			if err != nil {
				return err
			}
			_, err = s.pageRef(j, i).Set(writersCtx, document{Data: data})
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	if err := s.commitChanges(ctx, changes, j); err != nil {
		return err
	}
	_, err := s.finishJournal(ctx)
	return err
}

// finishJournal applies the remaining pages of the journal that the root names, if there is one. It returns a root
// without a journal, so at the time of that read every batch was wholly in place.
func (s *store) finishJournal(ctx context.Context) (rootSnapshot, error) {
	for {
		r, err := s.readRoot(ctx)
		if err != nil || r.Journal == nil {
			return r, err
		}
		if err := s.applyNextPage(ctx, r); err != nil && !errors.Is(err, errStaleRead) {
			return r, fmt.Errorf("put a large batch in place: %w", err)
		}
	}
}

// applyNextPage does not check the leader. The batch has already been committed, so anybody may complete it.
func (s *store) applyNextPage(ctx context.Context, r rootSnapshot) error {
	ref := s.pageRef(r.Journal, r.Journal.Done)
	// The page is read as of the root's read, because another process may have applied and deleted it since.
	snapshot, err := ref.WithReadOptions(firestore.ReadTime(r.readAt)).Get(ctx)
	if err != nil {
		return err
	}
	var changes []change
	page, err := decodeDocument(snapshot)
	if err := errors.Join(err, json.Unmarshal(page.Data, &changes)); err != nil {
		return err
	}
	_, current, err := s.readCurrent(ctx, changes)
	if err != nil {
		return err
	}
	next := root{Leader: r.Leader}
	if j := *r.Journal; j.Done+1 < j.Pages {
		j.Done++
		next.Journal = &j
	}
	return s.commit(ctx, r, next, func(tx *firestore.Transaction) error {
		return errors.Join(s.apply(tx, changes, current), tx.Delete(ref))
	})
}

// deleteOrphanPages deletes the pages that are older than an age. They belong to journals that were never committed.
func (s *store) deleteOrphanPages(ctx context.Context, age time.Duration) error {
	r, err := s.finishJournal(ctx)
	if err != nil {
		return err
	}
	pages, err := s.collection(journalCollection).Select().Documents(ctx).GetAll()
	if err != nil {
		return err
	}
	for _, page := range pages {
		if r.readAt.Sub(page.CreateTime) <= age {
			continue
		}
		if _, err := page.Ref.Delete(ctx); err != nil {
			return err
		}
	}
	return nil
}
