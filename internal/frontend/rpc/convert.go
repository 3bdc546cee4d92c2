package rpc

import (
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/types"
)

func texts[S ~[]T, T ~string](all S) []string {
	converted := make([]string, len(all))
	for i, item := range all {
		converted[i] = string(item)
	}
	return converted
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func (a *API) task(t *types.Task) *pb.Task {
	traceID := telemetry.TraceID(t.ID).String()
	return &pb.Task{
		Id: string(t.ID), Name: string(t.Name), Repo: string(t.Repo), Commit: string(t.Commit), Ref: string(t.Patch.Ref),
		Attempt: int32(t.Attempt), Purpose: string(t.Purpose), Status: string(t.Status), Reason: string(t.Reason), Detail: t.Detail,
		ExitCode: int32(t.ExitCode), Blamelist: texts(t.Blamelist), Pool: string(t.Pool), Machine: string(t.Machine),
		MemoryBytes: t.Resources.MemoryBytes, PeakMemoryBytes: t.PeakMemoryBytes, ReusedFrom: string(t.ReusedFrom), Log: a.LogFile(t),
		Created: timestamp(t.Created), Started: timestamp(t.Started), Finished: timestamp(t.Finished),
		Score: t.Score, Parents: texts(t.Parents), HasOutputs: !t.Outputs.IsEmpty(), CanceledBy: string(t.CanceledBy),
		TraceId: traceID, TraceUrl: strings.ReplaceAll(a.TraceURL, telemetry.TracePlaceholder, traceID), ExecutorUrl: a.ExecutorURL(t),
	}
}

func (a *API) tasks(all []*types.Task) (converted []*pb.Task) {
	for _, t := range all {
		converted = append(converted, a.task(t))
	}
	return converted
}

func jobOf(j *types.Job) *pb.Job {
	return &pb.Job{
		Id: string(j.ID), Name: string(j.Name), Repo: string(j.Repo), Commit: string(j.Commit), Ref: string(j.Patch.Ref),
		Kind: string(j.Kind), Status: string(j.Status), Detail: j.Detail, RequestedBy: string(j.RequestedBy), CanceledBy: string(j.CanceledBy),
		Created: timestamp(j.Created), Finished: timestamp(j.Finished),
	}
}

func jobsOf(all []types.Job) (converted []*pb.Job) {
	for i := range all {
		converted = append(converted, jobOf(&all[i]))
	}
	return converted
}

// MendText makes a message's strings UTF-8, without which protobuf would not send it. Git and executors give any bytes.
func MendText(m protoreflect.Message) {
	mend := func(field protoreflect.FieldDescriptor, value protoreflect.Value, set func(protoreflect.Value)) {
		if field.Kind() == protoreflect.MessageKind {
			MendText(value.Message())
		} else if field.Kind() == protoreflect.StringKind && !utf8.ValidString(value.String()) {
			set(protoreflect.ValueOfString(strings.ToValidUTF8(value.String(), "?")))
		}
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !field.IsList() {
			mend(field, value, func(mended protoreflect.Value) { m.Set(field, mended) })
			return true
		}
		for i, list := 0, value.List(); i < list.Len(); i++ {
			mend(field, list.Get(i), func(mended protoreflect.Value) { list.Set(i, mended) })
		}
		return true
	})
}
