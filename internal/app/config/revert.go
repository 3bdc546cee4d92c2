package config

import (
	"slices"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// RevertMode says what the service does by itself about a commit that has broken a task.
type RevertMode string

// These are the values of the key "revert". The empty one means RevertOff.
const (
	RevertOff     RevertMode = "off"
	RevertPropose RevertMode = "propose"
	RevertLand    RevertMode = "land"
)

// On reports whether the service reverts anything by itself.
func (m RevertMode) On() bool { return m == RevertPropose || m == RevertLand }

const (
	defaultRevertsPerDay = 3
	maxRevertsPerDay     = 100
)

var revertModeType = document.NewType(document.EnumSchema(RevertOff, RevertPropose, RevertLand), readRevertMode)

func readRevertMode(r *document.Reader, n *document.Node, what string) RevertMode {
	mode := RevertMode(r.Text(n, what))
	if n.Kind == document.Scalar && !slices.Contains([]RevertMode{RevertOff, RevertPropose, RevertLand}, mode) {
		r.Errorf(n.Line, "%s must be off, propose or land, not %q", what, mode)
	}
	return mode
}

// completeRevert checks the keys about reverts against the repository's other keys, and fills in the default.
func (draft *repoDraft) completeRevert(r *document.Reader, line int) {
	if draft.Revert == RevertLand && draft.Queue == nil {
		r.Errorf(line, `"revert: land" needs a merge queue; add the key "queue", or use "revert: propose"`)
	}
	if !draft.Revert.On() && draft.RevertsPerDay > 0 {
		r.Warnf(line, "reverts_per_day has no effect, because revert is off")
	}
	if draft.Revert.On() && draft.RevertsPerDay == 0 {
		draft.RevertsPerDay = defaultRevertsPerDay
	}
}
