package swarmingtest

import (
	"context"
	"encoding/json"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.chromium.org/luci/swarming/server/notifications"
	"go.chromium.org/luci/swarming/server/notifications/taskspb"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/internal/base/google"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

// PubSub is the topic to which the lab publishes its tasks' notifications.
type PubSub struct {
	t      testing.TB
	client *pubsub.Client

	mutex  sync.Mutex
	filter func(body []byte) [][]byte
}

func newPubSub(t testing.TB, endpoint string) *PubSub {
	ctx := context.Background()
	options := assert.Must(google.ClientOptions(ctx, endpoint, "", ""))
	p := &PubSub{t: t, client: assert.Must(pubsub.NewClient(ctx, "project", options...))}
	t.Cleanup(func() { assert.Equal(t, "closing Pub/Sub's client", p.client.Close(), nil) })
	assert.Must(p.client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: Topic}))
	p.Subscribe(Subscription)
	return p
}

// Subscribe adds a subscription to the topic.
func (p *PubSub) Subscribe(name string) {
	assert.Must(p.client.SubscriptionAdminClient.CreateSubscription(context.Background(), &pubsubpb.Subscription{Name: name, Topic: Topic}))
}

// SetFilter replaces each of Swarming's messages with the messages that filter returns for it. Calls of filter never
// overlap.
func (p *PubSub) SetFilter(filter func(body []byte) [][]byte) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.filter = filter
}

// Publish sends messages in one request.
func (p *PubSub) Publish(bodies ...[]byte) {
	request := &pubsubpb.PublishRequest{Topic: Topic}
	for _, body := range bodies {
		request.Messages = append(request.Messages, &pubsubpb.PubsubMessage{Data: body})
	}
	if len(bodies) > 0 {
		_, err := p.client.TopicAdminClient.Publish(context.Background(), request)
		assert.Equal(p.t, "publishing", err, nil)
	}
}

// notify stands in for LUCI's publisher, which insists on Google's credentials.
func (l *Lab) notify(_ context.Context, payload proto.Message) error {
	task, p := payload.(*taskspb.PubSubNotifyTask), l.PubSub
	if p == nil || task.GetTopic() != Topic {
		return nil
	}
	bodies := [][]byte{assert.Must(json.MarshalIndent(notifications.PubSubNotification{TaskID: task.GetTaskId(), Userdata: task.GetUserdata()}, "", "  "))}
	p.mutex.Lock()
	if p.filter != nil {
		bodies = p.filter(bodies[0])
	}
	p.mutex.Unlock()
	p.Publish(bodies...)
	return nil
}
