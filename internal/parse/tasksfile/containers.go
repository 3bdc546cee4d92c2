package tasksfile

import "github.com/scheduler/scheduler/internal/parse/document"

// containerKeys are the keys of a task that name containers.
var containerKeys = document.Keys[taskDraft]{
	document.CustomKey("image", "The container image to run in, on Kubernetes.",
		document.Image.Schema, (*taskDraft).readImage),
}

func (t *taskDraft) readImage(r *document.Reader, n *document.Node) {
	t.Image = document.Image.Read(r, n, "image")
	t.imageLine = n.Line
}
