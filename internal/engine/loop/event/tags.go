package event

import "github.com/scheduler/scheduler/types"

// TagsRead says that git has been asked for the tasks files of a repository's new tags.
type TagsRead struct {
	Repo types.Repo
	// Tags are in order of name.
	Tags []Tag
}

// Tag is a tag with the tasks file of its commit. File is nil if the commit has no usable one.
type Tag struct {
	Ref    types.Ref
	Commit types.CommitID
	TasksFile
}

func (TagsRead) isEvent() {}
