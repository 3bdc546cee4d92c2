package config

import (
	"regexp"

	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/db/postgres"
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
	document.NewKey("postgres", "Keeps the records in PostgreSQL.",
		document.NewType(postgresKeys.Schema(), readPostgres), func(c *Config, p *Postgres) { c.Postgres = p }),
}

// HasSharedStore reports whether the store is outside the data folder, so that several instances can use it.
func (c *Config) HasSharedStore() bool { return c.Firestore != nil || c.Postgres != nil }

// SharedStoreName returns the name of such a store, which holds no secret. It is empty for SQLite.
func (c *Config) SharedStoreName() string {
	switch {
	case c.Firestore != nil:
		return c.Firestore.String()
	case c.Postgres != nil:
		options, _ := c.Postgres.Options() // Opening the store reports a secret that cannot be read.
		return options.String()
	}
	return ""
}

// Postgres is the settings of a store on PostgreSQL.
type Postgres struct {
	// URL is a secret, because it may hold a password.
	URL    document.Secret
	Schema string
}

// Options reads the URL, and returns what is needed to open the store.
func (p *Postgres) Options() (postgres.Options, error) {
	url, err := p.URL.Read()
	return postgres.Options{URL: url, Schema: p.Schema}, err
}

var postgresKeys = document.Keys[Postgres]{
	document.NewKey("url", "Where the database's URL is kept. It reads postgres://USER:PASSWORD@HOST:PORT/DATABASE.",
		document.SecretSource, func(p *Postgres, url document.Secret) { p.URL = url }).Required(),
	document.NewKey("schema", `The schema for the tables, which keeps several schedulers apart in one database. The default is "scheduler".`,
		textMatching(regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`), `a name of up to 63 small letters, digits and "_"`, "ci"),
		func(p *Postgres, name string) { p.Schema = name }),
}

func readPostgres(r *document.Reader, n *document.Node, what string) *Postgres {
	p := &Postgres{}
	postgresKeys.Read(r, n, what, p)
	// The driver reads these too, so no task may get them through pass_env.
	for _, name := range []string{"PGPASSWORD", "PGPASSFILE", "PGSSLPASSWORD"} {
		r.NoteSecret(n.Line, document.Secret{Env: name})
	}
	if p.URL.Place == "" && n.Kind == document.Map {
		r.Errorf(n.Line, "postgres needs a url, such as {env: DATABASE_URL}")
	}
	return p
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
