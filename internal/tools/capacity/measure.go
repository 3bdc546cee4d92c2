package capacity

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// Report compares a record with its replays.
type Report struct {
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Commits int       `json:"commits"`
	// Rows has each fleet's record, and then its replays.
	Rows []Row `json:"rows"`
}

// Row is what a number of machines did.
type Row struct {
	Pools    []types.Pool `json:"pools"`
	Recorded bool         `json:"recorded"`
	Machines int          `json:"machines"`
	Runs     int          `json:"runs"`
	Result   Waits        `json:"wait_for_result"`
	Culprit  Waits        `json:"wait_for_culprit"`
	// Busy is the share of the machines' time that went on runs, and Needed on those that were not backfill.
	Busy   float64 `json:"busy"`
	Needed float64 `json:"busy_without_backfill"`
}

// Waits are from a commit's arrival. Missed counts the answers that the record has, and a replay never got.
type Waits struct {
	Count  int     `json:"count"`
	Missed int     `json:"missed"`
	Median float64 `json:"median_seconds"`
	P90    float64 `json:"p90_seconds"`
}

// Compare replays the record once for each scale.
func (r *Record) Compare(ctx context.Context, scales []Scale) (*Report, error) {
	var recorded []int
	for _, f := range r.fleets {
		recorded = append(recorded, f.size())
	}
	var plans [][]int
	for _, s := range scales {
		sizes, err := s.sizes(r.fleets)
		if err != nil {
			return nil, err
		} else if !slices.ContainsFunc(plans, func(other []int) bool { return slices.Equal(other, sizes) }) {
			plans = append(plans, sizes)
		}
	}
	report := &Report{From: r.From, To: r.To, Rows: r.measure(slices.Concat(r.runs, r.requests), recorded)}
	for i := range report.Rows {
		report.Rows[i].Recorded = true
	}
	for _, sizes := range plans {
		runs, err := r.replay(ctx, sizes)
		if err != nil {
			return nil, err
		}
		report.Rows = append(report.Rows, r.measure(runs, sizes)...)
	}
	slices.SortStableFunc(report.Rows, func(a, b Row) int { return slices.Compare(a.Pools, b.Pools) })
	for _, repo := range r.repos {
		for _, c := range repo.commits {
			if !c.firstRun.Before(r.From) {
				report.Commits++
			}
		}
	}
	return report, nil
}

// series is one task name in one repository.
type series struct {
	repo types.Repo
	name types.TaskName
}

func (r *Record) bySeries(runs []run) map[series][]run {
	all := map[series][]run{}
	for _, one := range runs {
		if key := (series{one.Repo, one.Name}); hasVerdict(one.Task) && r.commitOf(one.Task) != nil {
			all[key] = append(all[key], one)
		}
	}
	return all
}

// measure returns a row for each fleet.
func (r *Record) measure(runs []run, sizes []int) (rows []Row) {
	recorded, measured := r.bySeries(r.runs), r.bySeries(runs)
	for i, f := range r.fleets {
		row := Row{Pools: f.pools, Machines: sizes[i]}
		for _, one := range runs {
			if !f.has(one.Pool) || one.duration() == 0 || !one.start.Before(r.To) {
				continue
			}
			busy := one.share * float64(earlier(one.end, r.To).Sub(one.start)) / float64(r.To.Sub(r.From)) / float64(sizes[i])
			if row.Runs, row.Busy = row.Runs+1, row.Busy+busy; one.Purpose != types.PurposeBackfill {
				row.Needed += busy
			}
		}
		var results, culprits tally
		for key, wanted := range recorded {
			if repo := r.repos[key.repo]; f.has(wanted[0].Pool) {
				results.add(r, repo, key.name, repo.answered(wanted), repo.answered(measured[key]))
				culprits.add(r, repo, key.name, repo.named(wanted), repo.named(measured[key]))
			}
		}
		row.Busy, row.Needed, row.Result, row.Culprit = fraction(row.Busy), fraction(row.Needed), results.sum(), culprits.sum()
		rows = append(rows, row)
	}
	return rows
}

// fraction rounds. It may come out above 1 where a task's set-up overlapped the run before.
func fraction(share float64) float64 { return min(1, math.Round(share*1000)/1000) }

// answered returns, for each commit, when a run there or at a descendant first ended.
func (repo *repository) answered(runs []run) []time.Time {
	at := make([]time.Time, len(repo.commits))
	for _, one := range runs {
		c := repo.byID[one.Commit]
		at[c.index] = earlier(at[c.index], one.end)
	}
	for _, c := range slices.Backward(repo.commits) {
		for _, parent := range c.parents {
			at[parent.index] = earlier(at[parent.index], at[c.index])
		}
	}
	return at
}

// named returns, for each commit that never passed, when it had failed twice and its parents had passed.
func (repo *repository) named(runs []run) []time.Time {
	at, passed, failures := make([]time.Time, len(repo.commits)), map[*commit]time.Time{}, map[*commit][]time.Time{}
	for _, one := range runs {
		if c := repo.byID[one.Commit]; one.Failed() {
			failures[c] = append(failures[c], one.end)
		} else {
			passed[c] = earlier(passed[c], one.end)
		}
	}
	for c, ends := range failures {
		if len(ends) < 2 || !passed[c].IsZero() || c.parents == nil || slices.ContainsFunc(c.parents, func(p *commit) bool { return passed[p].IsZero() }) {
			continue
		}
		slices.SortFunc(ends, time.Time.Compare)
		at[c.index] = ends[1]
		for _, parent := range c.parents {
			at[c.index] = later(at[c.index], passed[parent])
		}
	}
	return at
}

type tally struct {
	waits  []time.Duration
	missed int
}

// add counts the commits that came within the record, and for which that has an answer.
func (t *tally) add(r *Record, repo *repository, name types.TaskName, wanted, got []time.Time) {
	for i, c := range repo.commits {
		switch {
		case wanted[i].IsZero() || c.firstRun.Before(r.From) || c.task(name) == nil:
		case got[i].IsZero():
			t.missed++
		default:
			t.waits = append(t.waits, got[i].Sub(c.arrived))
		}
	}
}

func (t *tally) sum() Waits {
	w := Waits{Count: len(t.waits), Missed: t.missed}
	if slices.Sort(t.waits); w.Count > 0 {
		rank := func(share float64) float64 {
			return t.waits[int(math.Ceil(share*float64(w.Count)))-1].Round(time.Millisecond).Seconds()
		}
		w.Median, w.P90 = rank(0.5), rank(0.9)
	}
	return w
}
