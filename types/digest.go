package types

import (
	"fmt"
	"strconv"
	"strings"
)

// Digest identifies a file or a tree of files by its content, as the Remote Execution API does. As a
// task's inputs or outputs, the zero value is the empty tree.
type Digest struct {
	// Hash is the SHA-256 of the content, in lower-case hex.
	Hash string `json:"hash"`
	// Size is the content's length in bytes. For a tree, that is the length of its root folder's encoding.
	Size int64 `json:"size"`
}

// ParseDigest reads the form "<64 hex digits>/<size>".
func ParseDigest(text string) (Digest, error) {
	hash, sizeText, _ := strings.Cut(text, "/")
	size, err := strconv.ParseInt(sizeText, 10, 64)
	if err != nil || size < 0 || len(hash) != 64 || strings.Trim(hash, "0123456789abcdef") != "" {
		return Digest{}, fmt.Errorf("%q is not a digest: write 64 lower-case hex digits, a slash and the size", text)
	}
	return Digest{Hash: hash, Size: size}, nil
}

// IsEmpty reports whether the digest identifies empty content.
func (d Digest) IsEmpty() bool { return d.Size == 0 }

// String returns the form that [ParseDigest] reads.
func (d Digest) String() string { return d.Hash + "/" + strconv.FormatInt(d.Size, 10) }
