package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

func logsCommand() *cobra.Command {
	var follow bool
	r := clientCommand(&cobra.Command{
		Use: "logs TASK|JOB", Short: "Print what a task printed", Args: needs(1, 1, "the name or the ID of one task or job"),
		Long: `Logs prints a task's standard output and error. For a name, that is the attempt
that stands for the commit. For a job, it is a task that failed, or else its last.
With --json each chunk is an object on a line, with its offset and its data in base64.`,
		Example: "  scheduler logs test --commit 3f2a\n  scheduler logs -f build",
	}, func(ctx context.Context, r *remote, args []string) error {
		for id := ""; ; {
			task, err := r.printLog(ctx, args[0], follow, id)
			if err != nil || task.Status != string(types.TaskMishap) {
				return err
			}
			if say("The attempt ended without a result (%s). %s", task.Reason, task.Detail); !follow || task.Id == args[0] || task.Reason != string(types.ReasonInterrupted) {
				return nil
			}
			id, r.repo, r.commit = task.Id, task.Repo, task.Commit
		}
	}).withCommit(atCommit).completeArgs(taskAndJobNames)
	r.unbounded = true
	r.cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the task ends, and wait for one that has yet to start")
	return r.cmd
}

// printLog returns the attempt whose log it has printed.
func (r *remote) printLog(ctx context.Context, target string, follow bool, notID string) (task *pb.Task, err error) {
	request := &pb.ReadLogRequest{Follow: follow}
	if request.TaskId, err = r.attemptOf(ctx, target, follow, notID); err != nil {
		return nil, err
	}
	err = r.patiently(ctx, func() error {
		stream, err := r.ReadLog(ctx, request)
		if err := printChunks(r, stream, err, func(chunk *pb.ReadLogResponse) []byte {
			request.Offset = chunk.Offset + int64(len(chunk.Data))
			return chunk.Data
		}); err != nil {
			return err
		}
		found, err := r.GetTask(ctx, &pb.GetTaskRequest{Id: request.TaskId})
		task = found.GetTask()
		return err
	})
	return task, err
}

func printChunks[T any, M interface {
	*T
	proto.Message
}](r *remote, stream *connect.ServerStreamForClient[T], err error, dataOf func(M) []byte) error {
	if err != nil {
		return err
	}
	defer stream.Close()
	for err == nil && stream.Receive() {
		if data := dataOf(stream.Msg()); len(data) > 0 && r.json {
			err = r.show(M(stream.Msg()), nil, nil)
		} else if len(data) > 0 {
			_, err = os.Stdout.Write(data)
		}
	}
	return cmp.Or(err, stream.Err())
}

// attemptOf finds the attempt that a person means, other than notID.
func (r *remote) attemptOf(ctx context.Context, target string, wait bool, notID string) (string, error) {
	for told := false; ; told = true {
		var why *pb.ExplainResponse
		ask := func() (err error) {
			why, err = r.explain(ctx, target)
			return err
		}
		// A service that has never answered is more likely absent than restarting.
		err := ask()
		if err != nil && (told || notID != "") {
			err = r.patiently(ctx, ask)
		}
		if err != nil {
			return "", err
		} else if len(why.Explanations) == 0 {
			return "", fmt.Errorf("the job %q has no tasks", target)
		}
		x := why.Explanations[0]
		if why.Job != nil {
			x = telling(why.Explanations)
		}
		if x.TaskId != "" && x.TaskId != notID {
			return x.TaskId, nil
		} else if !wait || x.State == string(planner.NotNeeded) || why.Job != nil && why.Job.Status != string(types.JobInProgress) {
			return "", fmt.Errorf("%s has not run at %s. %s", x.Task, short(why.Commit), x.Summary)
		} else if r.commit = why.Commit; !told {
			say("Waiting for %s to start. %s", x.Task, x.Summary)
		}
		if !retry.Sleep(ctx, 500*time.Millisecond) {
			return "", ctx.Err()
		}
	}
}

// telling picks the task of a job that people want to see.
func telling(all []*pb.Explanation) *pb.Explanation {
	for _, state := range []planner.State{planner.Failed, planner.Running} {
		if i := slices.IndexFunc(all, func(x *pb.Explanation) bool { return x.State == string(state) }); i >= 0 {
			return all[i]
		}
	}
	return all[len(all)-1]
}

func outputsCommand() *cobra.Command {
	r := clientCommand(&cobra.Command{
		Use: "outputs TASK [FILE]", Short: "List the files that a task left, or print one", Args: needs(1, 2, "a task's name or ID, and at most one file"),
		Example: "  scheduler outputs build\n  scheduler outputs build out/app > app",
	}, func(ctx context.Context, r *remote, args []string) error {
		id, err := r.attemptOf(ctx, args[0], false, "")
		if err != nil {
			return err
		} else if len(args) == 2 {
			stream, err := r.ReadOutput(ctx, &pb.ReadOutputRequest{TaskId: id, Path: args[1]})
			return printChunks(r, stream, err, (*pb.ReadOutputResponse).GetData)
		}
		files, _, err := pages(0, "", func(size int32, token string) ([]*pb.Output, string, error) {
			page, err := r.ListOutputs(ctx, &pb.ListOutputsRequest{TaskId: id, PageSize: size, PageToken: token})
			return page.GetOutputs(), page.GetNextPageToken(), err
		})
		return r.show(&pb.ListOutputsResponse{Outputs: files}, err, func(t *table) {
			list(t, files, "The task has left no files.", "SIZE|FILE", func(f *pb.Output) []string {
				if f.Target != "" {
					return []string{"link", f.Path + " -> " + f.Target}
				}
				return []string{humanize.IBytes(uint64(f.SizeBytes)), f.Path}
			})
		})
	}).withCommit(atCommit).completeArgs(taskNames)
	r.unbounded = true
	return r.cmd
}
