package process

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"
)

// maxReportBytes limits one message of a supervisor in a container. The container's image can tamper with that
// supervisor, and must not be able to fill this process's memory.
const maxReportBytes = 4 << 20

// SuperviseContainer makes this process, which must be the first of a container, the supervisor at the other end of a
// Remote. It returns when its standard input ends.
func SuperviseContainer() { (&supervisor{inContainer: true}).serve() }

// logSender stands in for the log's file in a container.
type logSender struct{ reports *gob.Encoder }

func (s logSender) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil // An empty report would mean that the command has ended.
	}
	return len(data), s.reports.Encode(report{Log: data})
}

func (logSender) Close() error { return nil }

// Remote is a supervisor in a container. It runs one command.
type Remote struct {
	// Input and Output are the supervisor's standard input and output.
	Input  io.Writer
	Output io.Reader
}

// Run is like Supervisor.Run. The command's Log and TailFile are paths on this machine, and its other paths are in the
// container. Run waits for the supervisor's answer even after the end of ctx, so the caller must close Input and Output
// if that takes too long.
func (r Remote) Run(ctx context.Context, c Command) (Exit, error) {
	file, err := appendTo(c.Log)
	if err != nil {
		return Exit{Ending: Broken, Detail: "open the log: " + err.Error()}, nil
	}
	log := &cappedWriter{to: file, limit: c.MaxLogBytes}
	// The limit is kept on this side, where the container has no say.
	c.MaxLogBytes, c.Log, c.TailFile = 0, "", ""
	exit, err := r.follow(ctx, &c, log)
	if logErr := errors.Join(log.finish(), file.Close()); logErr != nil {
		exit.Ending, exit.Detail = Broken, "write the log: "+logErr.Error()
	}
	return exit, err
}

func (r Remote) follow(ctx context.Context, c *Command, log io.Writer) (Exit, error) {
	orders := gob.NewEncoder(r.Input)
	if err := orders.Encode(order{c}); err != nil {
		return Exit{}, err
	}
	stop := context.AfterFunc(ctx, func() {
		_ = orders.Encode(order{}) // A failure shows when the report is read.
	})
	defer stop()
	output := &io.LimitedReader{R: r.Output}
	for reports := gob.NewDecoder(output); ; {
		output.N = maxReportBytes
		var next report
		if err := reports.Decode(&next); err != nil {
			return Exit{}, err
		}
		switch {
		case len(next.Log) > 0:
			if _, err := log.Write(next.Log); err != nil {
				return Exit{Ending: Broken, Detail: "write the log: " + err.Error()}, nil
			}
		case !next.Started:
			return next.Exit, nil
		case c.OnStart != nil:
			c.OnStart()
		}
	}
}

// LogFilter masks secrets in a log and cuts it, as a supervisor does with the log of a command. It is not safe for
// concurrent use.
type LogFilter struct {
	masker *masker
	capped *cappedWriter
}

// NewLogFilter returns a filter that writes the first maxBytes of a log, and at Close its end, to another writer. The
// writer whole gets all of the masked log.
func NewLogFilter(to, whole io.Writer, maxBytes int64, secrets []string) *LogFilter {
	capped := &cappedWriter{to: to, limit: maxBytes}
	return &LogFilter{masker: newMasker(io.MultiWriter(capped, whole), secrets), capped: capped}
}

// Write takes the next piece of the log.
func (f *LogFilter) Write(data []byte) (int, error) { return f.masker.Write(data) }

// Close writes what was held back.
func (f *LogFilter) Close() error { return cmp.Or(f.masker.flush(), f.capped.finish()) }
