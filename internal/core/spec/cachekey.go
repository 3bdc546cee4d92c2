package spec

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// WithCacheKey returns the caches of a request for t, with the one that t calls name renamed after the files of its key.
// Every executor keeps caches by name, so each content of those files gets a cache of its own.
//
// The new name keeps to Swarming's characters and to its length of 128 if the old one did. The mark of an untrusted
// task stays at the end, so that no choice of a name or a key leads such a task to the cache of a trusted one.
func (t *Task) WithCacheKey(caches []types.Cache, name string, files types.Digest) []types.Cache {
	i := slices.IndexFunc(t.Caches, func(c types.Cache) bool { return c.Name == name })
	if i < 0 {
		return caches
	}
	if files.IsEmpty() {
		files = types.Digest{}
	}
	hash := sha256.Sum256([]byte(name + " " + files.Hash))
	caches = slices.Clone(caches)
	caches[i].Name = fmt.Sprintf("%.90s_%.12x%s", name, hash, strings.TrimPrefix(caches[i].Name, name))
	return caches
}
