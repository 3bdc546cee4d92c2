package apijson

import (
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestWhatIsWrittenIsProtobufsJSON(t *testing.T) {
	for _, message := range []proto.Message{
		&pb.ListTasksResponse{Tasks: []*pb.Task{{Name: "<\"\n>", MemoryBytes: 1 << 40, Score: 1e-9, Blamelist: []string{"a", "b"}, Created: timestamppb.Now()}, {}}},
		&pb.ReadLogResponse{Offset: 1, Data: []byte{0, 255}}, &pb.ReadLogResponse{}, &pb.Demand{MedianWaitSeconds: new(0.0)}, &pb.Demand{},
	} {
		data, back := assert.Must(Marshal(message)), message.ProtoReflect().New().Interface()
		if err := protojson.Unmarshal(data, back); err != nil || !proto.Equal(back, message) {
			t.Errorf("%s reads back as %v, %v", data, back, err)
		}
	}
	assert.Equal(t, "zero values and numbers", string(assert.Must(Marshal(&pb.Output{SizeBytes: 7}))), `{"path":"","size_bytes":7,"executable":false,"target":""}`)
}

// Marshal does not support maps or enums, so the API must not have any.
func TestTheAPIHasOnlyFieldsThatItKnows(t *testing.T) {
	for _, file := range []protoreflect.FileDescriptor{pb.File_scheduler_v1_records_proto, pb.File_scheduler_v1_scheduler_proto} {
		for i := range file.Messages().Len() {
			for j, fields := 0, file.Messages().Get(i).Fields(); j < fields.Len(); j++ {
				if f := fields.Get(j); f.IsMap() || f.Kind() == protoreflect.EnumKind {
					t.Errorf("%s would be written wrongly", f.FullName())
				}
			}
		}
	}
}
