package githost

// Right is something that the credentials must allow. Its value completes "may".
type Right string

// The rights that the service can need.
const (
	RightRead      Right = "read the repository"
	RightStatus    Right = "set statuses"
	RightComment   Right = "comment on and close changes"
	RightMembers   Right = "see who may write"
	RightApprovals Right = "read the rules for approvals"
	RightPush      Right = "push"
	RightPropose   Right = "open changes"
)

// Needs says what a repository's configuration asks of its host. RightRead and RightStatus are always needed.
type Needs struct {
	// Targets are the branches that have a merge queue. If there is one, RightComment and RightMembers are needed,
	// and for each of them RightApprovals and RightPush.
	Targets []string
	// Propose is set if RightPropose is needed.
	Propose bool
}

// RightCheck is the outcome of checking one right.
type RightCheck struct {
	Right Right
	// Branch is set for a right that depends on the branch.
	Branch string
	// Err is nil unless the right is missing, or the check has failed.
	Err error
	// Warning, if set, is something that works today but deserves attention, such as a repository that was renamed.
	Warning string
	// Unproven is set if the host does not tell whether the right is held, short of using it.
	Unproven bool
	// Advice says what to do about Err or Warning, or what to make sure of if the right is unproven.
	Advice string
}
