package config

import (
	"regexp"

	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// defaultInstance is the Firestore instance of a configuration that names none.
const defaultInstance = "default"

// FirestoreName matches the name of a project, a database or an instance.
var FirestoreName = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9_.:-]{0,127}|\(default\))$`)

// storeKeys has one key for each kind of store, apart from the default.
var storeKeys = document.Keys[Config]{
	document.NewKey("firestore", "Keeps the records in Google's Firestore.",
		document.NewType(firestoreKeys.Schema(), readFirestore), func(c *Config, options *firestore.Options) { c.Firestore = options }),
}

var firestoreKeys = document.Keys[firestore.Options]{
	document.NewKey("project", "The Google Cloud project.",
		firestoreNameType("my-project"), func(o *firestore.Options, name string) { o.Project = name }).Required(),
	document.NewKey("database", `The database in that project. The default is "(default)".`,
		firestoreNameType("ci"), func(o *firestore.Options, name string) { o.Database = name }),
	document.NewKey("instance", "A name that keeps several schedulers apart in one database.",
		firestoreNameType("prod"), func(o *firestore.Options, name string) { o.Instance = name }),
	document.NewKey("key_file", "The file with a service account's JSON key.",
		document.Path, func(o *firestore.Options, path string) { o.KeyFile = path }),
	document.NewKey("endpoint", "A Firestore server to use in place of Google's, such as an emulator.",
		endpointType, func(o *firestore.Options, address string) { o.Endpoint = address }),
}

func firestoreNameType(example string) document.Type[string] {
	return textMatching(FirestoreName, `a name of letters, digits, "_", "." and "-"`, example)
}

func readFirestore(r *document.Reader, n *document.Node, what string) *firestore.Options {
	options := &firestore.Options{Instance: defaultInstance}
	firestoreKeys.Read(r, n, what, options)
	if options.Project == "" && n.Kind == document.Map {
		r.Errorf(n.Line, "firestore needs a project")
	}
	return options
}
