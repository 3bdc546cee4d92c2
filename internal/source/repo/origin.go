package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// Origin is the repository that a mirror copies.
type Origin struct {
	// Name is the identity under which the repository's records and folders are kept. It is the URL without credentials,
	// or the absolute path, unless WithIdentity has set an earlier one. Git must never be given it; see URL.
	Name types.Repo
	// Local is set if the repository was given by a path.
	Local bool
	// WorkTree is the root of a local repository's working tree. It is empty for a bare or remote repository.
	WorkTree string

	// address is the URL or path that is passed to git. Unlike Name, it may hold a user's name.
	address string
	// movedTo is what Name was before WithIdentity replaced it.
	movedTo string
	// login holds the user and the password, if the URL had both.
	login login
	// awaited is set if the path held no usable repository when the origin was made; see Await.
	awaited bool
}

var urlPattern = regexp.MustCompile(`^[^/]+:`)

// IsURL reports whether a text is a URL, or has git's form "host:path", and so is not a local path.
func IsURL(text string) bool { return urlPattern.MatchString(text) }

// Locate returns the origin for a URL, without contacting it, or for the repository that contains a path.
func Locate(ctx context.Context, pathOrURL string) (Origin, error) {
	if _, err := CheckGit(ctx); err != nil {
		return Origin{}, err
	}
	_, err := os.Stat(pathOrURL)
	if err != nil && IsURL(pathOrURL) {
		address, login := splitLogin(pathOrURL)
		return Origin{Name: types.Repo(WithoutCredentials(pathOrURL)), address: address, login: login}, nil
	}
	if err != nil {
		return Origin{}, fmt.Errorf("find the repository: %w", err)
	}
	dir, err := gitIn(pathOrURL).run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		absolute, _ := filepath.Abs(pathOrURL) // only for the message
		return Origin{}, fmt.Errorf("find a git repository at %s (name one with --repo): %w", absolute, err)
	}
	// This fails in a bare repository.
	workTree, _ := gitIn(pathOrURL).run(ctx, "rev-parse", "--show-toplevel")
	dir = cmp.Or(workTree, dir)
	return Origin{Name: types.Repo(dir), Local: true, WorkTree: workTree, address: dir}, nil
}

// WithIdentity returns the origin under the name that it had before it moved. An empty identity changes nothing.
func (o Origin) WithIdentity(identity types.Repo) Origin {
	if identity != "" {
		o.movedTo = o.URL()
		o.Name = identity
	}
	return o
}

// URL says where the repository is now: its URL without credentials, or its absolute path.
func (o Origin) URL() string { return cmp.Or(o.movedTo, string(o.Name)) }

// HasMoved reports whether the repository's URL differs from its identity.
func (o Origin) HasMoved() bool { return o.URL() != string(o.Name) }

// IsCalled reports whether a name is the repository's identity or its present URL.
func (o Origin) IsCalled(name types.Repo) bool { return name == o.Name || string(name) == o.URL() }

// ShortName returns the name that git would give to a clone of the repository. It follows from the identity, so the
// folders that are named after it stay the same when the repository moves.
func (o Origin) ShortName() string { return cloneName(string(o.Name)) }

// PresentShortName is ShortName for the present URL.
func (o Origin) PresentShortName() string { return cloneName(o.URL()) }

func cloneName(url string) string {
	name := strings.TrimRight(strings.TrimSuffix(strings.TrimRight(url, "/"), ".git"), "/")
	return cmp.Or(strings.Trim(name[strings.LastIndexAny(name, "/:")+1:], "."), "repo")
}

// HasUncommittedChanges reports whether tracked files of the work tree differ from HEAD.
func (o Origin) HasUncommittedChanges(ctx context.Context) bool {
	if o.WorkTree == "" {
		return false
	}
	changes, err := gitIn(o.WorkTree).run(ctx, "status", "--porcelain", "--untracked-files=no")
	return err == nil && changes != ""
}

// PathInHead returns a file's path from the root of a local repository, or "" if HEAD does not have the file. The
// argument is relative to the current folder if that is inside the working tree, and otherwise to the root.
func (o Origin) PathInHead(ctx context.Context, file string) string {
	if top, _ := gitIn(".").run(ctx, "rev-parse", "--show-toplevel"); top != "" && top == o.WorkTree {
		prefix, _ := gitIn(".").run(ctx, "rev-parse", "--show-prefix") // it works wherever the command above does
		file = prefix + file
	}
	file = path.Clean(file)
	if !o.Local || !filepath.IsLocal(file) {
		return ""
	}
	if _, err := gitIn(o.address).run(ctx, "cat-file", "-e", "HEAD:"+file); err != nil {
		return ""
	}
	return file
}

// PathAmongSources returns the path of a file from the root of the working tree. It returns "" if the file is outside
// that tree, or in a folder that git ignores. Such a folder holds installed tools, as node_modules does, which work
// only beside their other files.
func (o Origin) PathAmongSources(ctx context.Context, absolute string) string {
	folder, err := filepath.EvalSymlinks(filepath.Dir(absolute))
	if o.WorkTree == "" || err != nil {
		return ""
	}
	relative, err := filepath.Rel(o.WorkTree, folder)
	if err != nil || !filepath.IsLocal(relative) || strings.Split(filepath.ToSlash(relative), "/")[0] == ".git" {
		return ""
	}
	// Git succeeds only if it ignores the folder.
	if _, err := gitIn(o.WorkTree).run(ctx, "check-ignore", "--quiet", "--", relative); err == nil && relative != "." {
		return ""
	}
	return path.Join(filepath.ToSlash(relative), filepath.Base(absolute))
}

// CheckWhole returns an error for a local partial clone. A mirror could not fetch the files that such a clone lacks.
func (o Origin) CheckWhole(ctx context.Context) error {
	if !o.Local {
		return nil
	}
	// Git fails if no setting matches, so the error is expected.
	filters, _ := gitIn(o.address).run(ctx, "config", "--local", "--get-regexp", `^remote\..*\.partialclonefilter$`)
	if filters == "" {
		return nil
	}
	return fmt.Errorf("%s is a partial clone, which lacks the files of older commits; give --repo its URL, or a whole clone", o.URL())
}

// CurrentBranch returns the branch that is checked out in the current folder, and its commit.
func CurrentBranch(ctx context.Context) (string, types.CommitID, error) {
	ref, refErr := gitIn(".").run(ctx, "symbolic-ref", "--quiet", "HEAD")
	commit, err := gitIn(".").run(ctx, "rev-parse", "--verify", "--quiet", "HEAD")
	if refErr != nil || err != nil {
		return "", "", errors.New("this folder is on no branch of a repository; name a ref")
	}
	return strings.TrimPrefix(ref, "refs/heads/"), types.CommitID(commit), nil
}

// listRefs lists the refs that match some patterns. Git applies them only after the origin has sent all of its refs.
func (o Origin) listRefs(ctx context.Context, patterns ...string) (string, error) {
	return o.lsRemote(ctx, append([]string{"--", o.address}, patterns...)...)
}

// listBranchRefs lists the branches. The origin sends no other refs.
func (o Origin) listBranchRefs(ctx context.Context) (string, error) {
	return o.lsRemote(ctx, "--heads", "--", o.address)
}

func (o Origin) lsRemote(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// Git runs outside any repository, so that it uses no remote or setting of the one in which the program was started.
	return o.login.in(gitOfBare(os.DevNull)).run(ctx, append([]string{"ls-remote"}, args...)...)
}

// ListBranches asks the origin for the names of its branches.
func (o Origin) ListBranches(ctx context.Context) (names []string, _ error) {
	listing, err := o.listBranchRefs(ctx)
	for line := range strings.Lines(listing) {
		if _, name, is := strings.Cut(strings.TrimSpace(line), "\trefs/heads/"); is {
			names = append(names, name)
		}
	}
	return names, err
}
