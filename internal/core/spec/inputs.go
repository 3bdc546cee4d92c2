package spec

import "github.com/scheduler/scheduler/types"

// Inputs selects files from a commit's tree. The zero value selects none.
type Inputs struct {
	// Root is the folder that becomes the task's own, relative to the checkout.
	Root string `json:"root,omitempty"`
	// Paths are files, folders or patterns under Root.
	Paths []string `json:"paths,omitempty"`
	// Excludes are regular expressions for paths, relative to Root, to leave out.
	Excludes []string `json:"excludes,omitempty"`
	// Omit holds patterns for paths, relative to Root, to leave out. Each was written with a "!" in front, and stands for
	// the file of just that name instead, "!" included, if there is one.
	Omit []string `json:"omit,omitempty"`
	// Digest, if set, names a tree in the content store, which is used in place of the other fields.
	Digest types.Digest `json:"digest,omitzero"`
	// Unprepared asks for the files as the commit has them, even if the repository has a prepare command.
	Unprepared bool `json:"-"`
}

// WholeTree selects every file of a commit.
func WholeTree() Inputs { return Inputs{Root: ".", Paths: []string{"."}} }
