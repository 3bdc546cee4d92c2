package cas

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/types"
)

// Kind is the type of an entry in a folder.
type Kind int

// The kinds of entry.
const (
	File Kind = iota
	Executable
	Symlink
	Directory
)

// Entry is a file, a symlink or a subfolder, without its name.
type Entry struct {
	Kind Kind
	// Digest names the content of a file, or the tree of a subfolder. It is not set for a symlink.
	Digest types.Digest
	// Target is the path that a symlink points to.
	Target string
}

// Folder is one level of a tree: its entries, by name.
type Folder map[string]Entry

// PutFolder stores a folder whose entries are already stored.
func (s *Store) PutFolder(folder Folder) (types.Digest, error) {
	message := &repb.Directory{}
	escaped := Folder{}
	for name, entry := range folder {
		escaped[escape(name)] = entry
	}
	for _, name := range slices.Sorted(maps.Keys(escaped)) {
		entry := escaped[name]
		digest := &repb.Digest{Hash: entry.Digest.Hash, SizeBytes: entry.Digest.Size}
		switch entry.Kind {
		case Symlink:
			message.Symlinks = append(message.Symlinks, &repb.SymlinkNode{Name: name, Target: escape(entry.Target)})
		case Directory:
			message.Directories = append(message.Directories, &repb.DirectoryNode{Name: name, Digest: digest})
		default:
			message.Files = append(message.Files, &repb.FileNode{Name: name, Digest: digest, IsExecutable: entry.Kind == Executable})
		}
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return types.Digest{}, err
	}
	return s.putBytes(data)
}

// Folder reads one level of a tree. It refuses names that would lead out of the folder.
func (s *Store) Folder(d types.Digest) (Folder, error) {
	var data bytes.Buffer
	if err := s.Read(&data, d); err != nil {
		return nil, err
	}
	message := &repb.Directory{}
	if err := proto.Unmarshal(data.Bytes(), message); err != nil {
		return nil, fmt.Errorf("blob %s is not a tree: %w", d, err)
	}
	digest := func(d *repb.Digest) types.Digest { return types.Digest{Hash: d.GetHash(), Size: d.GetSizeBytes()} }
	folder := Folder{}
	for _, node := range message.GetFiles() {
		entry := Entry{Kind: File, Digest: digest(node.GetDigest())}
		if node.GetIsExecutable() {
			entry.Kind = Executable
		}
		folder[unescape(node.GetName())] = entry
	}
	for _, node := range message.GetDirectories() {
		folder[unescape(node.GetName())] = Entry{Kind: Directory, Digest: digest(node.GetDigest())}
	}
	for _, node := range message.GetSymlinks() {
		folder[unescape(node.GetName())] = Entry{Kind: Symlink, Target: unescape(node.GetTarget())}
	}
	for name, entry := range folder {
		if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
			return nil, fmt.Errorf("tree %s holds the impossible name %q", d, name)
		}
		if _, err := types.ParseDigest(entry.Digest.String()); err != nil && entry.Kind != Symlink {
			return nil, fmt.Errorf("tree %s: %w", d, err)
		}
	}
	return folder, nil
}

// The format requires names in UTF-8, but a file's name may have any bytes. So each byte that is not valid UTF-8 is
// stored as the private-use character escapeBase+byte. If a name really has one of those characters, its bytes are
// escaped in the same way, so that unescape always restores the name.
const escapeBase = 0xEF00

func isEscape(r rune) bool { return r >= escapeBase+0x80 && r <= escapeBase+0xFF }

func escape(name string) string {
	if utf8.ValidString(name) && !strings.ContainsFunc(name, isEscape) {
		return name
	}
	var out strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 || isEscape(r) {
			r, size = escapeBase+rune(name[0]), 1
		}
		out.WriteRune(r)
		name = name[size:]
	}
	return out.String()
}

func unescape(name string) string {
	if !strings.ContainsFunc(name, isEscape) {
		return name
	}
	var out []byte
	for _, r := range name {
		if isEscape(r) {
			out = append(out, byte(r-escapeBase))
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}
