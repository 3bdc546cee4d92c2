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
	pageBytes = 900 << 10
	// orphanAge is far longer than any writer takes to get from its journal to its decision.
	orphanAge = time.Hour
)

// journal makes a batch that is too large for one commit all or nothing. Its
// changes are first written aside, in pages. One small commit then checks the
// versions and names the journal in the root: from there on the batch is stored.
// Whoever finds a journal in the root, be it after a crash, puts its pages in
// place before reading or writing anything else.
type journal struct {
	ID    string `firestore:"id"`
	Pages int    `firestore:"pages"`
	Done  int    `firestore:"done"`
}

func (s *store) pageRef(j *journal, index int) *firestore.DocumentRef {
	return s.collection(journals).Doc(partName(j.ID, index))
}

func (s *store) writeByJournal(ctx context.Context, changes []change) error {
	if err := s.deleteOrphans(ctx, orphanAge); err != nil {
		return err
	}
	pages := split(changes, pageBytes)
	j := &journal{ID: rand.Text(), Pages: len(pages)}
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(maxAtOnce)
	for i, page := range pages {
		writers.Go(func() error {
			data, err := json.Marshal(page)
			if err == nil {
				_, err = s.pageRef(j, i).Set(writing, document{Data: data})
			}
			return err
		})
	}
	err := writers.Wait()
	if err == nil {
		err = s.decide(ctx, changes, j)
	}
	if err == nil {
		_, err = s.settle(ctx)
	}
	return err
}

// settle returns a moment, by Firestore's clock, at which every batch so far was whole and in place.
func (s *store) settle(ctx context.Context) (time.Time, error) {
	for {
		r, err := s.readRoot(ctx)
		if err != nil || r.Journal == nil {
			return r.at, err
		}
		if err := s.applyNextPage(ctx, r); err != nil && !errors.Is(err, errOvertaken) {
			return r.at, fmt.Errorf("put a large batch in place: %w", err)
		}
	}
}

func (s *store) applyNextPage(ctx context.Context, r rootRead) error {
	ref := s.pageRef(r.Journal, r.Journal.Done)
	snapshot, err := ref.WithReadOptions(firestore.ReadTime(r.at)).Get(ctx)
	if err != nil {
		return err
	}
	var changes []change
	page, err := decodeDocument(snapshot)
	if err := errors.Join(err, json.Unmarshal(page.Data, &changes)); err != nil {
		return err
	}
	_, before, err := s.readBefore(ctx, changes)
	if err != nil {
		return err
	}
	next := root{Leader: r.Leader}
	if j := *r.Journal; j.Done+1 < j.Pages {
		j.Done++
		next.Journal = &j
	}
	return s.commit(ctx, r, next, func(tx *firestore.Transaction) error {
		return errors.Join(s.apply(tx, changes, before), tx.Delete(ref))
	})
}

// deleteOrphans clears the pages of journals that were never decided.
func (s *store) deleteOrphans(ctx context.Context, age time.Duration) error {
	at, err := s.settle(ctx)
	if err != nil {
		return err
	}
	pages, err := s.collection(journals).Select().Documents(ctx).GetAll()
	for _, page := range pages {
		if err == nil && at.Sub(page.CreateTime) > age {
			_, err = page.Ref.Delete(ctx)
		}
	}
	return err
}
