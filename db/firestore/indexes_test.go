package firestore

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

// queryLog holds the queries that a client has sent.
type queryLog struct {
	mutex sync.Mutex
	all   []*pb.StructuredQuery
}

type loggedStream struct {
	grpc.ClientStream
	log *queryLog
}

func (s loggedStream) SendMsg(message any) error {
	s.log.mutex.Lock()
	switch request := message.(type) {
	case *pb.RunQueryRequest:
		s.log.all = append(s.log.all, request.GetStructuredQuery())
	case *pb.RunAggregationQueryRequest:
		s.log.all = append(s.log.all, request.GetStructuredAggregationQuery().GetStructuredQuery())
	}
	s.log.mutex.Unlock()
	return s.ClientStream.SendMsg(message)
}

func (l *queryLog) option() option.ClientOption {
	return option.WithGRPCDialOption(grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, start grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := start(ctx, desc, conn, method, options...)
			return loggedStream{stream, l}, err
		}))
}

// indexFor describes the index that Firestore needs for a query: the field that it filters on, and then the fields
// that it sorts by. It returns "" if the query uses only the document's name, which needs no index.
func indexFor(t *testing.T, query *pb.StructuredQuery) (index string) {
	if where := query.GetWhere(); where != nil {
		filter := where.GetFieldFilter()
		if op := filter.GetOp(); op != pb.StructuredQuery_FieldFilter_EQUAL && op != pb.StructuredQuery_FieldFilter_IN {
			t.Errorf("this test knows no rule for the filter %v", where)
		}
		if field := filter.GetField().GetFieldPath(); field != "__name__" {
			index += " " + field + " ASCENDING"
		}
	}
	direction := pb.StructuredQuery_ASCENDING
	for _, order := range query.GetOrderBy() {
		if field := order.GetField().GetFieldPath(); field != "__name__" || order.GetDirection() != direction {
			direction = order.GetDirection()
			index += " " + field + " " + direction.String()
		}
	}
	if index == "" {
		return ""
	}
	return query.GetFrom()[0].GetCollectionId() + index
}

// checkIndexes checks that the deployed indexes are exactly the indexes that the queries need. The emulator
// cannot show that, because it answers every query without an index.
func checkIndexes(t *testing.T, queries []*pb.StructuredQuery) {
	type field struct{ FieldPath, Order, QueryScope string }
	var file struct {
		Indexes, FieldOverrides []struct {
			CollectionGroup, QueryScope, FieldPath string
			Fields, Indexes                        []field
		}
	}
	assert.Equal(t, "parsing", json.Unmarshal(assert.Must(os.ReadFile("../../deploy/gcloud/firestore.indexes.json")), &file), nil)
	var deployed []string
	for _, index := range file.Indexes {
		assert.Equal(t, "scope", index.QueryScope, "COLLECTION")
		text := index.CollectionGroup
		for _, f := range index.Fields {
			text += " " + f.FieldPath + " " + f.Order
		}
		deployed = append(deployed, text)
	}
	var exempt []collectionID
	for _, override := range file.FieldOverrides {
		if override.FieldPath == "*" && len(override.Indexes) == 0 {
			exempt = append(exempt, collectionID(override.CollectionGroup))
		}
		for _, f := range override.Indexes {
			assert.Equal(t, "scope", f.QueryScope, "COLLECTION")
			deployed = append(deployed, override.CollectionGroup+" "+override.FieldPath+" "+f.Order)
		}
	}
	needed := map[string]bool{}
	for _, query := range queries {
		needed[indexFor(t, query)] = true
	}
	delete(needed, "")
	assert.Equal(t, "deployed indexes", slices.Sorted(slices.Values(deployed)), slices.Sorted(maps.Keys(needed)))
	// By default every field has an index, and one on a time that only rises would limit the rate of writes.
	assert.Equal(t, "collections without the default indexes", exempt, []collectionID{tasksCollection, jobsCollection, stateCollection, partsCollection, journalCollection, leaseCollection, recordsCollection})
}
