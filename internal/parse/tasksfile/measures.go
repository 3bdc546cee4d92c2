package tasksfile

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// maxMeasures bounds the measures of one task.
const maxMeasures = 20

var measureName = regexp.MustCompile(`^[\w./-]{1,64}$`)

var measuresKey = document.CustomKey("measures", "The numbers that the task reports, by name. The service finds the commit at which one of them steps.",
	document.MapSchema(measureKeys.Schema()), (*taskDraft).readMeasures)

var measureKeys = document.Keys[spec.Measure]{
	document.CustomKey("from", "time, memory, or a regular expression whose first group is the number in the command's output.",
		document.Text.Schema, func(m *spec.Measure, r *document.Reader, n *document.Node) {
			text := r.Text(n, "from")
			if _, err := spec.ParseMeasureSource(text); err != nil && text != "" {
				r.Errorf(n.Line, "from %v", err)
			}
			m.From = types.MeasureSource(text)
		}).Required(),
	document.CustomKey("min_change", "The smallest change that matters. The default is 5%.",
		document.Text.Schema, func(m *spec.Measure, r *document.Reader, n *document.Node) {
			var err error
			m.MinChange, err = spec.ParseMinChange(n.Text)
			if err != nil {
				r.Errorf(n.Line, "min_change %v", err)
			}
		}),
}

func (t *taskDraft) readMeasures(r *document.Reader, n *document.Node) {
	t.measuresLine, t.Measures = n.Line, nil
	entries := r.Entries(n, "measures")
	if len(entries) > maxMeasures {
		r.Errorf(n.Line, "measures has more than the limit of %d entries", maxMeasures)
		return
	}
	for _, entry := range entries {
		if !measureName.MatchString(entry.Key) {
			r.Errorf(entry.Line, `the name %.80q of a measure must have 1 to 64 letters, digits, "_", "-", "." or "/"`, entry.Key)
		}
		m := spec.Measure{Name: types.MeasureName(entry.Key), MinChange: spec.DefaultMinChange}
		if entry.Value.Kind == document.Map {
			measureKeys.Read(r, entry.Value, "a measure", &m)
		}
		if m.From == "" {
			r.Errorf(entry.Line, "the measure %.80q must say where its number comes from, as in {from: time}", entry.Key)
		}
		t.Measures = append(t.Measures, m)
	}
	slices.SortFunc(t.Measures, func(a, b spec.Measure) int { return cmp.Compare(a.Name, b.Name) })
}

// finishMeasures checks a task's measures against its other keys.
func (t *taskDraft) finishMeasures(r *document.Reader) {
	if len(t.Measures) > 0 && t.HeadOnly {
		r.Warnf(t.measuresLine, "%s is head_only, so its numbers are shown, but a step in them is never searched for", t.what)
	}
}
