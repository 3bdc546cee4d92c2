package sqlread

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/types"
)

// Argument is the value of a statement's parameter, of a type that the driver accepts.
type Argument = any

// Dialect holds the parts of a query that differ between the databases.
type Dialect struct {
	// TablePrefix goes in front of each table's name.
	TablePrefix string
	// Text binds a value for one of the columns that hold names and IDs.
	Text func(string) Argument
	// OneOf follows the name of such a column, and makes the condition that its value is in a list. It has one
	// "?", for which List binds the list.
	OneOf string
	List  func([]string) Argument
	// IsRequest is the condition that a job is not a regular one.
	IsRequest string
}

// Query is a statement with its arguments. Its parameters are written as $1 and so on, which both databases understand.
type Query struct {
	SQL  string
	Args []Argument
}

// filter is the WHERE clause of a query.
type filter struct {
	*Dialect
	conditions []string
	args       []Argument
}

// addIf adds a condition that has a "?" for each argument.
func (f *filter) addIf(wanted bool, condition string, args ...Argument) {
	if !wanted {
		return
	}
	for _, arg := range args {
		f.args = append(f.args, arg)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(f.args)), 1)
	}
	f.conditions = append(f.conditions, condition)
}

// addEqual asks for a column's value, unless that is empty.
func (f *filter) addEqual(column, value string) { f.addIf(value != "", column+" = ?", f.Text(value)) }

func (f *filter) addCommits(repo types.Repo, commits []types.CommitID) {
	f.addEqual("repo", string(repo))
	f.addIf(commits != nil, "commit_id "+f.OneOf, f.List(toStrings(commits)))
}

func (f *filter) addPosition(id string, before db.Position) {
	micros := before.Created.UnixMicro()
	f.addEqual("id", id)
	f.addIf(before.ID != "", "created <= ? AND (created, id) < (?, ?)", micros, micros, f.Text(before.ID))
}

// query selects columns from a table. The tail follows the conditions.
func (f *filter) query(columns, table, tail string) Query {
	where := strings.Join(append(f.conditions, "true"), " AND ")
	return Query{SQL: "SELECT " + columns + " FROM " + f.TablePrefix + table + " WHERE " + where + tail, Args: f.args}
}

// versioned selects attempts or jobs.
func (f *filter) versioned(table string, newest int) Query {
	// Without a limit the caller sorts the result. The database would sort whole rows, through temporary files.
	tail := ""
	if newest > 0 {
		tail = fmt.Sprintf(" ORDER BY created DESC, id DESC LIMIT %d", newest)
	}
	return f.query("id, version, record", table, tail)
}

// TaskQuery returns the statement that selects attempts.
func (d *Dialect) TaskQuery(q db.TaskQuery) Query {
	f := filter{Dialect: d}
	f.addCommits(q.Repo, q.Commits)
	f.addPosition(string(q.ID), q.Before)
	f.addEqual("name", string(q.Name))
	f.addEqual("reuse_key", string(q.ReuseKey))
	// A partial index is used only if the query repeats its condition.
	f.addIf(q.ReuseKey != "", "reuse_key != ''")
	f.addIf(q.Unfinished, "status IN ('PENDING', 'RUNNING')")
	f.addEqual("status", string(q.Status))
	f.addIf(!q.WithDiscarded, "NOT discarded")
	return f.versioned("tasks", q.Newest)
}

// JobQuery returns the statement that selects jobs.
func (d *Dialect) JobQuery(q db.JobQuery) Query {
	f := filter{Dialect: d}
	f.addCommits(q.Repo, q.Commits)
	f.addPosition(string(q.ID), q.Before)
	f.addIf(q.Requests, d.IsRequest)
	f.addIf(q.OpenRequests, "open_request")
	return f.versioned("jobs", q.Newest)
}

func (d *Dialect) stateQuery(only []db.Part) Query {
	f := filter{Dialect: d}
	f.addIf(len(only) > 0, "kind "+d.OneOf, d.List(toStrings(only)))
	return f.query("kind, key, record", "state", "")
}

// recordColumns are the columns that scanRecords reads. A record's key is always bound as []byte. Both databases
// compare such values byte by byte, and SQLite never finds one equal to a text.
const recordColumns = "collection, key, time, value"

// RangeQuery returns the statement that selects a range of a collection's records.
func (d *Dialect) RangeQuery(q db.RecordQuery, keys contract.KeyRange) Query {
	f := filter{Dialect: d}
	f.addEqual("collection", string(q.Collection))
	f.addIf(keys.Start != "", "key >= ?", []byte(keys.Start))
	f.addIf(keys.End != "", "key < ?", []byte(keys.End))
	tail := " ORDER BY key"
	if q.Descending {
		tail += " DESC"
	}
	if q.Limit > 0 {
		tail += fmt.Sprintf(" LIMIT %d", q.Limit)
	}
	return f.query(recordColumns, "records", tail)
}

func (d *Dialect) keysQuery(collection db.Collection, keys []string) Query {
	args := make([]Argument, len(keys))
	for i, key := range keys {
		args[i] = []byte(key)
	}
	f := filter{Dialect: d}
	f.addEqual("collection", string(collection))
	f.addIf(true, "key IN (?"+strings.Repeat(", ?", len(keys)-1)+")", args...)
	return f.query(recordColumns, "records", " ORDER BY key")
}

func toStrings[T ~string](all []T) []string {
	converted := make([]string, len(all))
	for i, item := range all {
		converted[i] = string(item)
	}
	return converted
}
