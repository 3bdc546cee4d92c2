package swarming

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"golang.org/x/time/rate"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/scheduler/scheduler/internal/google"
	"github.com/scheduler/scheduler/types"
)

const (
	// mostUnacknowledged lets a whole fleet's messages wait for the same few reads and writes.
	mostUnacknowledged = 20_000
	// returnTimeout bounds the last acknowledgements when a watch ends. Pub/Sub repeats what it does not hear of.
	returnTimeout = 2 * time.Second
)

// notification is the body of Swarming's messages. It says that something has happened to a task, and not what.
type notification struct {
	// UserData is our ID of the task.
	UserData types.TaskID `json:"userdata"`
	TaskID   string       `json:"task_id"`
}

// Watch implements types.Notifier, by a streaming pull. It acknowledges a message once its hint is handled.
func (e *Executor) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	name := e.options.Subscription
	if name == "" {
		return errors.ErrUnsupported
	}
	if err := e.pull(ctx, name, hint); err != nil {
		return fmt.Errorf("pull from %s: %w", name, err)
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("the pull from %s has ended", name))
}

func (e *Executor) pull(ctx context.Context, name string, hint func(types.TaskID) bool) error {
	options, err := google.ClientOptions(ctx, e.options.PubSubEndpoint, e.options.KeyFile, "PUBSUB_EMULATOR_HOST")
	if err != nil {
		return err
	}
	project, _, _ := strings.Cut(strings.TrimPrefix(name, "projects/"), "/")
	var streams farewell
	options = append(options, option.WithGRPCDialOption(grpc.WithChainStreamInterceptor(streams.intercept)))
	// Swarming's messages belong to no trace, so each acknowledgement would start one of its own.
	client, err := pubsub.NewClient(ctx, project, append(options, option.WithTelemetryDisabled())...)
	if err != nil {
		return err
	}
	defer client.Close()
	defer streams.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	subscriber := client.Subscriber(name)
	subscriber.ReceiveSettings.MaxOutstandingMessages = mostUnacknowledged
	subscriber.ReceiveSettings.ShutdownOptions = &pubsub.ShutdownOptions{Behavior: pubsub.ShutdownBehaviorWaitForProcessing, Timeout: returnTimeout}
	complaints := rate.Sometimes{Interval: time.Minute}
	return subscriber.Receive(ctx, func(_ context.Context, message *pubsub.Message) {
		var n notification
		switch err := json.Unmarshal(message.Data, &n); {
		case err != nil || n.TaskID == "":
			complaints.Do(func() {
				e.options.Log.Warn("messages that are not Swarming's are dropped", "subscription", name, "message_id", message.ID)
			})
		case !hint(n.UserData):
			message.Nack()
			return
		}
		message.Ack()
	})
}
