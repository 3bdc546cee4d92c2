package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

func outputsCommand() *cobra.Command {
	var to string
	r := newRemoteCommand(&cobra.Command{
		Use: "outputs TASK [FILE]", Short: "List or download a task's output files, or print one", Args: wantArgs(1, 2, "a task's name or ID, and at most one file"),
		Long: `Outputs lists the files that an attempt has left, whether it passed or not. Given a
task's name, it picks the attempt as "logs" does.`,
		Example: "  scheduler outputs build\n  scheduler outputs build out/app > app\n  scheduler outputs e2e --commit 3f2a --to screenshots",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		downloads := r.cmd.Flags().Changed("to")
		if downloads && (len(args) == 2 || to == "") {
			return errors.New("--to takes a folder, and downloads all of the files; name no file with it")
		}
		id, err := r.findAttempt(ctx, args[0], false, "")
		if err != nil {
			return err
		}
		if len(args) == 2 {
			stream, err := r.ReadOutput(ctx, &pb.ReadOutputRequest{TaskId: id, Path: args[1]})
			return printChunks(r, stream, err, (*pb.ReadOutputResponse).GetData)
		}
		files, _, err := fetchPages(0, "", func(size int32, token string) ([]*pb.Output, string, error) {
			page, err := r.ListOutputs(ctx, &pb.ListOutputsRequest{TaskId: id, PageSize: size, PageToken: token})
			return page.GetOutputs(), page.GetNextPageToken(), err
		})
		if err == nil && downloads {
			err = r.downloadOutputs(ctx, id, files, to)
		}
		return r.show(&pb.ListOutputsResponse{Outputs: files}, err, func(t *table) {
			printList(t, files, "The task has left no files.", "SIZE|FILE", func(f *pb.Output) []string {
				if f.Target != "" {
					return []string{"link", f.Path + " -> " + f.Target}
				}
				return []string{humanize.IBytes(uint64(f.SizeBytes)), f.Path}
			})
		})
	}).withCommit(commitFlagUsage).completeArgs(taskNames)
	r.noTimeout = true
	r.cmd.Flags().StringVar(&to, "to", "", "download all of the files into this `folder`, which must be new or empty")
	return r.cmd
}

// downloadOutputs copies an attempt's files into a folder. The task chose their names, and may be a stranger's, so
// nothing is replaced, and nothing is written outside the folder.
func (r *remoteCommand) downloadOutputs(ctx context.Context, id string, files []*pb.Output, dir string) error {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty; give --to a new folder", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range files {
		if err := r.downloadOutput(ctx, id, file, root); err != nil {
			return fmt.Errorf("download %q: %w", file.Path, err)
		}
	}
	return nil
}

func (r *remoteCommand) downloadOutput(ctx context.Context, id string, output *pb.Output, root *os.Root) error {
	path := filepath.FromSlash(output.Path)
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if output.Target != "" {
		return root.Symlink(output.Target, path)
	}
	stream, err := r.ReadOutput(ctx, &pb.ReadOutputRequest{TaskId: id, Path: output.Path})
	if err != nil {
		return err
	}
	defer stream.Close()
	mode := os.FileMode(0o644)
	if output.Executable {
		mode = 0o755
	}
	file, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	for err == nil && stream.Receive() {
		_, err = file.Write(stream.Msg().Data)
	}
	if err := errors.Join(cmp.Or(err, stream.Err()), file.Close()); err != nil {
		// A part of a file must not be taken for the whole.
		return errors.Join(err, root.Remove(path))
	}
	return nil
}
