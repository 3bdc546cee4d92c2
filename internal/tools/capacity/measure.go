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
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Commits counts the commits that got their first run within the period.
	Commits int `json:"commits"`
	// Rows has, for each fleet, what really happened and then each replay.
	Rows []Row `json:"rows"`
}

// Row holds the measurements of one fleet with a given number of machines.
type Row struct {
	Pools []types.Pool `json:"pools"`
	// Recorded is set for what really happened, and unset for a replay.
	Recorded bool `json:"recorded"`
	Machines int  `json:"machines"`
	// Runs counts the attempts that took a machine within the period.
	Runs int `json:"runs"`
	// Result is the wait until a task had a result at a commit, or at a descendant.
	Result Waits `json:"wait_for_result"`
	// Culprit is the wait until a commit that broke a task could be named.
	Culprit Waits `json:"wait_for_culprit"`
	// Busy is the share of the machines' time that went on runs.
	Busy float64 `json:"busy"`
	// Needed is the share that went on runs other than backfill.
	Needed float64 `json:"busy_without_backfill"`
}

// Waits sums up the times from the arrival of commits until some answer about them.
type Waits struct {
	// Count is the number of answers that came.
	Count int `json:"count"`
	// Missed counts the answers that the record has, and that the replay never got.
	Missed int     `json:"missed"`
	Median float64 `json:"median_seconds"`
	P90    float64 `json:"p90_seconds"`
}

// Compare replays the record once for each scale. Scales that give the same numbers of machines share a replay.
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
		}
		if !slices.ContainsFunc(plans, func(other []int) bool { return slices.Equal(other, sizes) }) {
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

// bySeries groups the regular runs that passed or failed.
func (r *Record) bySeries(runs []run) map[series][]run {
	all := map[series][]run{}
	for _, one := range runs {
		if hasVerdict(one.Task) && r.commitOf(one.Task) != nil {
			key := series{one.Repo, one.Name}
			all[key] = append(all[key], one)
		}
	}
	return all
}

// measure returns a row for each fleet, for some runs on so many machines in each.
func (r *Record) measure(runs []run, sizes []int) (rows []Row) {
	recorded, measured := r.bySeries(r.runs), r.bySeries(runs)
	for i, f := range r.fleets {
		row := Row{Pools: f.pools, Machines: sizes[i]}
		for _, one := range runs {
			if !f.has(one.Pool) || one.duration() == 0 || !one.start.Before(r.To) {
				continue
			}
			busy := one.share * float64(earlier(one.end, r.To).Sub(one.start)) / float64(r.To.Sub(r.From)) / float64(sizes[i])
			row.Runs++
			row.Busy += busy
			if one.Purpose != types.PurposeBackfill {
				row.Needed += busy
			}
		}
		var results, culprits tally
		for key, wanted := range recorded {
			if f.has(wanted[0].Pool) {
				repo := r.repos[key.repo]
				results.add(r, repo, key.name, repo.answered(wanted), repo.answered(measured[key]))
				culprits.add(r, repo, key.name, repo.named(wanted), repo.named(measured[key]))
			}
		}
		row.Busy, row.Needed = roundShare(row.Busy), roundShare(row.Needed)
		row.Result, row.Culprit = results.sum(), culprits.sum()
		rows = append(rows, row)
	}
	return rows
}

// roundShare rounds a share to three digits, and limits it to 1. It can be more where
// one task's set-up overlapped the run before it.
func roundShare(share float64) float64 { return min(1, math.Round(share*1000)/1000) }

// answered returns, for each commit, when the first run there or at a descendant ended. It is zero if none did.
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

// named returns, for each commit, when it could first be named as a culprit: it had failed
// twice, and its parents had passed. It is zero if that never happened, or the commit passed too.
func (repo *repository) named(runs []run) []time.Time {
	at, passed, failures := make([]time.Time, len(repo.commits)), map[*commit]time.Time{}, map[*commit][]time.Time{}
	for _, one := range runs {
		c := repo.byID[one.Commit]
		if one.Failed() {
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

// tally collects the waits for one kind of answer.
type tally struct {
	waits  []time.Duration
	missed int
}

// add counts the waits of one task name. wanted holds the time of each commit's answer in
// the record, and got that in the runs being measured. Only the commits count that
// came within the period and have an answer in the record.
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
	if w.Count > 0 {
		slices.Sort(t.waits)
		percentile := func(share float64) float64 {
			return t.waits[int(math.Ceil(share*float64(w.Count)))-1].Round(time.Millisecond).Seconds()
		}
		w.Median, w.P90 = percentile(0.5), percentile(0.9)
	}
	return w
}
