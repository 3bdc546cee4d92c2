package lease

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

// fakeStore keeps a lease in memory. The calls of the instance whose name is cutOff fail.
type fakeStore struct {
	mutex   sync.Mutex
	holder  Holder
	renewed time.Time
	cutOff  string
}

func (m *fakeStore) cut(name string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.cutOff = name
}

func (m *fakeStore) call(as Holder, do func() error) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if as.Name == m.cutOff {
		return errors.New("away")
	}
	return do()
}

func (m *fakeStore) TakeLease(_ context.Context, as Holder, life time.Duration) (holder Holder, err error) {
	err = m.call(as, func() error {
		if time.Since(m.renewed) > life {
			m.holder, m.renewed = as, time.Now()
		}
		holder = m.holder
		return nil
	})
	return holder, err
}

func (m *fakeStore) RenewLease(_ context.Context, as Holder) error {
	return m.call(as, func() error {
		if m.holder != as {
			return ErrLost
		}
		m.renewed = time.Now()
		return nil
	})
}

func (m *fakeStore) FreeLease(_ context.Context, as Holder) error {
	return m.call(as, func() error {
		m.renewed = time.Time{}
		return nil
	})
}

func (m *fakeStore) instance(t *testing.T, name string) *Lease {
	l := New(m, func() Holder { return Holder{Name: name} }, slog.New(slog.DiscardHandler))
	t.Cleanup(l.Close)
	return l
}

func isSure(l *Lease) bool {
	_, sure := l.Sure()
	return sure
}

func TestNeverTwoAreSureAndAStandbyTakesOverInTime(t *testing.T) {
	for cutAt := time.Minute; cutAt < time.Minute+renewInterval; cutAt += 100 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			m := &fakeStore{}
			first, second := m.instance(t, "first"), m.instance(t, "second")
			assert.Equal(t, "taking", first.Demand(t.Context()), nil)
			leading, stop := first.While(t.Context())
			defer stop()
			began := time.Now()
			time.AfterFunc(cutAt, func() { m.cut("first") })
			for !isSure(second) {
				time.Sleep(PollInterval)
				if _, taken, _ := second.Try(t.Context()); taken && isSure(first) {
					t.Fatal("both are sure")
				}
			}
			if gap := time.Since(began) - cutAt; gap <= 0 || gap > Life+PollInterval {
				t.Errorf("it took over %v after the cut", gap)
			}
			m.cut("")
			<-leading.Done()
			assert.Equal(t, "the cause", errors.Is(context.Cause(leading), ErrLost), true)
		})
	}
}

func TestALeaderOutlastsAnOutageIfNobodyTakesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &fakeStore{}
		only := m.instance(t, "only")
		assert.Equal(t, "taking", only.Demand(t.Context()), nil)
		m.cut("only")
		time.Sleep(time.Minute + time.Second)
		assert.Equal(t, "sure meanwhile", isSure(only), false)
		m.cut("")
		time.Sleep(4 * time.Second)
		lasted, sure := only.Sure()
		assert.Equal(t, "sure again, since the first renewal", sure && lasted == 3*time.Second, true)
	})
}

func TestDemandWaitsForTheDeadOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &fakeStore{}
		first, second, third := m.instance(t, "first"), m.instance(t, "second"), m.instance(t, "third")
		assert.Equal(t, "taking", first.Demand(t.Context()), nil)
		if err := second.Demand(t.Context()); err == nil || !strings.Contains(err.Error(), "in use by first") {
			t.Errorf("got %v", err)
		}
		first.Close()
		_, taken, _ := second.Try(t.Context())
		assert.Equal(t, "taken at once after a stop", taken, true)
		m.cut("second")
		assert.Equal(t, "taking it from the dead", third.Demand(t.Context()), nil)
	})
}
