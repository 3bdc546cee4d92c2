package swarming

import (
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/types"
)

// A listing shows a task's tags and not its request, so these tags carry the parts of the request that we need.
const (
	// ownTag marks the tasks that some scheduler of this kind has triggered.
	ownTag        = "scheduler_triggered:true"
	idKey         = "scheduler_id"
	expirationKey = "scheduler_expiration"
	// dimensionKey occurs once for each dimension. Swarming's own tags for dimensions cannot be told from other tags.
	dimensionKey = "scheduler_dimension"

	ownPrefix        = "scheduler_"
	maxTagValueBytes = 256
)

func tagsOf(r *types.TaskRequest) []string {
	tags := []string{ownTag, idKey + ":" + string(r.ID), expirationKey + ":" + expirationOf(r).String()}
	for _, d := range r.Dimensions {
		// A dimension that is too long is left out. The pending task then merely seems to fit more machines.
		if len(d) <= maxTagValueBytes {
			tags = append(tags, dimensionKey+":"+string(d))
		}
	}
	for key, value := range r.Tags {
		if key == idKey || key == expirationKey || key == dimensionKey {
			continue
		}
		if strings.HasPrefix(key, ownPrefix) {
			// The scheduler adds these tags by itself, so a long name or URL must not get the task refused.
			value = strings.TrimSpace(strings.ToValidUTF8(value[:min(len(value), maxTagValueBytes)], ""))
		}
		tags = append(tags, key+":"+value)
	}
	slices.Sort(tags)
	return tags
}

// tagged holds the parts of a task's request that its tags record.
type tagged struct {
	id         types.TaskID
	dimensions types.Dimensions
	expiration time.Duration
}

func readTags(tags []string) (t tagged) {
	for _, tag := range tags {
		switch key, value, _ := strings.Cut(tag, ":"); key {
		case idKey:
			t.id = types.TaskID(value)
		case dimensionKey:
			t.dimensions = append(t.dimensions, types.Dimension(value))
		case expirationKey:
			t.expiration, _ = time.ParseDuration(value) // Zero means that the expiration is unknown.
		}
	}
	return t
}
