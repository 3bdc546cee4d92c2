package compat

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/db/postgres"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/types"
)

// fill gives every field a distinct value that is not zero, so that a lost or swapped field shows.
func fill(v reflect.Value, count *int64) {
	*count++
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1_700_000_000+*count, 1000).UTC()))
	case v.Type() == reflect.TypeFor[types.Digest]():
		v.Set(reflect.ValueOf(types.Digest{Hash: fmt.Sprintf("%064x", *count), Size: *count}))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, count)
		}
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), count)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), count)
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, count)
		fill(value, count)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("text-", *count))
	case kind == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*count).Convert(v.Type()))
	}
}

// fullBatch returns one record of each kind, with every field set. Its task and job are unfinished, and the task is so
// large that Firestore stores it in parts.
func fullBatch() (batch db.Batch) {
	fill(reflect.ValueOf(&batch).Elem(), new(int64))
	task, job := batch.Tasks[0], batch.Jobs[0]
	batch.DeleteTasks, batch.DeleteJobs, task.Version, job.Version = nil, nil, 0, 0
	task.Status, task.Detail, job.Status, job.Kind = types.TaskRunning, strings.Repeat("long ", 27_000), types.JobInProgress, types.JobTry
	return batch
}

func recordsOf(t *testing.T, store db.DB) []byte {
	tasks := assert.Must(store.Tasks(t.Context(), db.TaskQuery{WithDiscarded: true}))
	for _, task := range tasks {
		task.Detail = fmt.Sprintf("%x", sha256.Sum256([]byte(task.Detail)))
	}
	return encode(db.Batch{Tasks: tasks, Jobs: assert.Must(store.Jobs(t.Context(), db.JobQuery{})), State: assert.Must(store.State(t.Context()))})
}

func recordStore(t *testing.T, store db.DB) (records []byte) {
	defer store.Close()
	assert.Equal(t, "writing", store.Write(t.Context(), fullBatch()), nil)
	return recordsOf(t, store)
}

// checkStore compares a store's content with the recorded one. It then finds the records through each index, and writes
// them again.
func checkStore(t *testing.T, store db.DB, records []byte) {
	defer store.Close()
	assert.Equal(t, "what is lost", breaks(records, recordsOf(t, store), false), nil)
	want, found := decode[db.Batch](records), db.Batch{}
	task, job := want.Tasks[0], want.Jobs[0]
	for _, query := range []db.TaskQuery{
		{ID: task.ID}, {Repo: task.Repo, Commits: []types.CommitID{task.Commit}}, {Repo: task.Repo, Name: task.Name, Newest: 1}, {ReuseKey: task.ReuseKey, Newest: 1}, {Unfinished: true}, {Newest: 1},
	} {
		query.WithDiscarded = true
		found.Tasks = assert.Must(store.Tasks(t.Context(), query))
		assert.Equal(t, fmt.Sprintf("tasks for %+v", query), len(found.Tasks), 1)
	}
	for _, query := range []db.JobQuery{{ID: job.ID}, {Repo: job.Repo, Commits: []types.CommitID{job.Commit}}, {OpenRequests: true}, {Newest: 1}} {
		found.Jobs = assert.Must(store.Jobs(t.Context(), query))
		assert.Equal(t, fmt.Sprintf("jobs for %+v", query), len(found.Jobs), 1)
	}
	assert.Equal(t, "writing them again", store.Write(t.Context(), found), nil)
}

func TestSQLite(t *testing.T) {
	eachRelease(t, func(t *testing.T, f fixture) {
		f.write(t, "sqlite.records.json", recordStore(t, assert.Must(sqlite.Open(t.Context(), f.path("sqlite.db")))))
	}, func(t *testing.T, f fixture) {
		path := filepath.Join(t.TempDir(), "copy.db")
		assert.Equal(t, "copying", os.WriteFile(path, f.read("sqlite.db"), 0o600), nil)
		checkStore(t, assert.Must(sqlite.Open(t.Context(), path)), f.read("sqlite.records.json"))
	})
}

func TestAReleasesSQLiteStoreMovesToPostgresAndBackWhole(t *testing.T) {
	server := postgrestest.Start(t)
	eachRelease(t, func(*testing.T, fixture) {}, func(t *testing.T, f fixture) {
		ctx, dir := t.Context(), t.TempDir()
		assert.Equal(t, "copying the file", os.WriteFile(filepath.Join(dir, "old.db"), f.read("sqlite.db"), 0o600), nil)
		old, back := assert.Must(sqlite.Open(ctx, filepath.Join(dir, "old.db"))), assert.Must(sqlite.Open(ctx, filepath.Join(dir, "back.db")))
		defer old.Close()
		moved := assert.Must(postgres.Open(ctx, postgres.Options{URL: server.URL, Schema: "s" + strings.ToLower(rand.Text())}))
		assert.Must(storecopy.Copy(ctx, old, "old", moved))
		assert.Must(storecopy.Copy(ctx, moved, "moved", back))
		checkStore(t, moved, f.read("sqlite.records.json"))
		checkStore(t, back, f.read("sqlite.records.json"))
	})
}

// A record with a string that is not UTF-8 is stored in another encoding, which must keep every field too.
func TestPostgresKeepsEveryFieldOfARecordThatIsNotUTF8(t *testing.T) {
	store := assert.Must(postgres.Open(t.Context(), postgres.Options{URL: postgrestest.Start(t).URL}))
	defer store.Close()
	batch := fullBatch()
	batch.Tasks[0].Detail, batch.Jobs[0].Detail = "\xff", "\xff"
	assert.Equal(t, "writing", store.Write(t.Context(), batch), nil)
	assert.Equal(t, "tasks", assert.Must(store.Tasks(t.Context(), db.TaskQuery{WithDiscarded: true})), batch.Tasks)
	assert.Equal(t, "jobs", assert.Must(store.Jobs(t.Context(), db.JobQuery{})), batch.Jobs)
}

// The fixture holds the raw documents, as Firestore's own API returns them.
func TestFirestore(t *testing.T) {
	const database = "projects/project/databases/(default)"
	const root = database + "/documents/scheduler/instance"
	connect := func(t *testing.T) (context.Context, pb.FirestoreClient, func() db.DB) {
		endpoint := emulator.Firestore(t)
		connection := assert.Must(grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials())))
		t.Cleanup(func() { _ = connection.Close() })
		return metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer owner"), pb.NewFirestoreClient(connection), func() db.DB {
			return assert.Must(firestore.Open(t.Context(), firestore.Options{Project: "project", Instance: "instance", Endpoint: endpoint}))
		}
	}
	eachRelease(t, func(t *testing.T, f fixture) {
		ctx, api, open := connect(t)
		store := open()
		assert.Must(store.(lease.Store).TakeLease(ctx, lease.Holder{ID: "leader", Name: "name", URL: "https://example.com", Certificate: "hash"}, time.Hour))
		f.write(t, "firestore.records.json", recordStore(t, store))
		documents, commit := []*pb.Document{assert.Must(api.GetDocument(ctx, &pb.GetDocumentRequest{Name: root}))}, &pb.CommitRequest{Database: database}
		for _, id := range assert.Must(api.ListCollectionIds(ctx, &pb.ListCollectionIdsRequest{Parent: root, PageSize: 100})).CollectionIds {
			documents = append(documents, assert.Must(api.ListDocuments(ctx, &pb.ListDocumentsRequest{Parent: root, CollectionId: id, PageSize: 100})).Documents...)
		}
		for _, d := range documents {
			commit.Writes = append(commit.Writes, &pb.Write{Operation: &pb.Write_Update{Update: &pb.Document{Name: d.Name, Fields: d.Fields}}})
		}
		f.write(t, "firestore.json", encode(json.RawMessage(assert.Must(protojson.Marshal(commit)))))
	}, func(t *testing.T, f fixture) {
		ctx, api, open := connect(t)
		commit := &pb.CommitRequest{}
		assert.Equal(t, "decoding", protojson.Unmarshal(f.read("firestore.json"), commit), nil)
		assert.Must(api.Commit(ctx, commit))
		store := open()
		holder := assert.Must(store.(lease.Store).TakeLease(ctx, lease.Holder{ID: "next"}, time.Hour))
		assert.Equal(t, "the lease of an old leader", holder, lease.Holder{ID: "leader", Name: "name", URL: "https://example.com", Certificate: "hash"})
		assert.Equal(t, "closing", store.Close(), nil)
		checkStore(t, open(), f.read("firestore.records.json"))
	})
}
