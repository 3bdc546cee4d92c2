package swarming

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/time/rate"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/internal/base/google"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxUnacknowledged is high, so that the messages of a whole pool can wait together for a few batched
	// reads and writes.
	maxUnacknowledged = 20_000
	// shutdownTimeout bounds the last acknowledgements when a watch ends. Pub/Sub sends the unacknowledged
	// messages again.
	shutdownTimeout = 2 * time.Second
)

// notification is the body of Swarming's messages. It says that something has happened to a task, but not
// what happened.
type notification struct {
	// UserData is the scheduler's ID for the task.
	UserData types.TaskID `json:"userdata"`
	// TaskID is Swarming's.
	TaskID string `json:"task_id"`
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

func (e *Executor) dialPubSub(ctx context.Context, more ...option.ClientOption) (*pubsub.Client, error) {
	options, err := google.ClientOptions(ctx, e.options.PubSubEndpoint, e.options.KeyFile, "PUBSUB_EMULATOR_HOST")
	if err != nil {
		return nil, err
	}
	project, _, _ := strings.Cut(strings.TrimPrefix(e.options.Subscription, "projects/"), "/")
	// Swarming's messages belong to no trace, so each acknowledgement would start one of its own.
	return pubsub.NewClient(ctx, project, slices.Concat(options, more, []option.ClientOption{option.WithTelemetryDisabled()})...)
}

// CheckSubscription returns the reason why [Executor.Watch] would get no hints, if there is one. It takes
// no message. If the account may view the subscription, it also checks that this is a pull subscription to
// the topic.
func (e *Executor) CheckSubscription(ctx context.Context) error {
	const consume = "pubsub.subscriptions.consume"
	name := e.options.Subscription
	if name == "" {
		return errors.ErrUnsupported
	}
	client, err := e.dialPubSub(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	found, err := client.SubscriptionAdminClient.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
	switch {
	case status.Code(err) == codes.PermissionDenied: // Watch does not need the right to view it.
	case status.Code(err) == codes.NotFound:
		return fmt.Errorf("there is no %s", name)
	case err != nil:
		return fmt.Errorf("look up %s: %w", name, err)
	case found.GetTopic() != e.options.Topic:
		return fmt.Errorf("%s belongs to %s, and not to %s", name, found.GetTopic(), e.options.Topic)
	case found.GetPushConfig().GetPushEndpoint() != "":
		return fmt.Errorf("%s is a push subscription", name)
	}
	granted, err := client.SubscriptionAdminClient.TestIamPermissions(ctx, &iampb.TestIamPermissionsRequest{Resource: name, Permissions: []string{consume}})
	switch {
	case status.Code(err) == codes.Unimplemented: // An emulator has no permissions.
	case err != nil:
		return fmt.Errorf("ask for the rights on %s: %w", name, err)
	case !slices.Contains(granted.GetPermissions(), consume):
		return fmt.Errorf("this account lacks %s on %s", consume, name)
	}
	return nil
}

func (e *Executor) pull(ctx context.Context, name string, hint func(types.TaskID) bool) error {
	var streams streamCloser
	client, err := e.dialPubSub(ctx, option.WithGRPCDialOption(grpc.WithChainStreamInterceptor(streams.intercept)))
	if err != nil {
		return err
	}
	defer client.Close()
	defer streams.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	subscriber := client.Subscriber(name)
	subscriber.ReceiveSettings.MaxOutstandingMessages = maxUnacknowledged
	subscriber.ReceiveSettings.ShutdownOptions = &pubsub.ShutdownOptions{Behavior: pubsub.ShutdownBehaviorWaitForProcessing, Timeout: shutdownTimeout}
	warnings := rate.Sometimes{Interval: time.Minute}
	return subscriber.Receive(ctx, func(_ context.Context, message *pubsub.Message) {
		var n notification
		err := json.Unmarshal(message.Data, &n)
		if err != nil || n.TaskID == "" {
			warnings.Do(func() {
				e.options.Log.Warn("messages that are not Swarming's are dropped", "subscription", name, "message_id", message.ID)
			})
			message.Ack()
			return
		}
		handled := hint(n.UserData)
		if handled {
			message.Ack()
		} else {
			message.Nack()
		}
	})
}
