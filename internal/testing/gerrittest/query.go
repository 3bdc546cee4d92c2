package gerrittest

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
)

var termPattern = regexp.MustCompile(`(\w+):(?:"([^"]*)"|(\S+))|\S+`)

// matches reports whether a change matches one term of a query.
func (c *change) matches(operator, value string) (bool, error) {
	switch operator {
	case "project":
		return value == Project, nil
	case "branch":
		return value == githosttest.Target, nil
	case "status":
		return c.status == map[string]string{"open": "NEW", "merged": "MERGED"}[value], nil
	case "change":
		return value == c.id || value == fmt.Sprint(c.number), nil
	case "commit":
		return slices.ContainsFunc(c.patchSets, func(p *patchSet) bool { return strings.HasPrefix(string(p.commit), value) }), nil
	case "after":
		at, err := time.Parse("2006-01-02 15:04:05 -0700", value)
		return !c.updated.Before(at), err
	}
	if operator == "is" && value == "wip" {
		return c.wip, nil
	}
	return false, fmt.Errorf("unsupported operator %s:%s", operator, value)
}

func (s *Server) queryChanges(c *call) (int, any) {
	found := slices.SortedFunc(slices.Values(s.changes), func(a, b *change) int { return cmp.Compare(b.lastUpdate, a.lastUpdate) })
	for _, term := range termPattern.FindAllStringSubmatch(c.FormValue("q"), -1) {
		var kept []*change
		for _, each := range found {
			matches, err := each.matches(term[1], term[2]+term[3])
			if err != nil {
				return http.StatusBadRequest, err
			}
			if matches {
				kept = append(kept, each)
			}
		}
		found = kept
	}
	start, _ := strconv.Atoi(c.FormValue("S"))
	limit, _ := strconv.Atoi(c.FormValue("n"))
	limit = min(cmp.Or(limit, 500), cmp.Or(s.settings.QueryLimit, 500))
	found = found[min(start, len(found)):]
	page := []object{}
	for _, each := range found[:min(limit, len(found))] {
		page = append(page, s.changeJSON(c, each))
	}
	if len(found) > limit {
		page[limit-1]["_more_changes"] = true
	}
	return http.StatusOK, page
}

// changeJSON returns the parts of a change that the call asks for.
func (s *Server) changeJSON(c *call, shown *change) object {
	asked := func(option string) bool { return slices.Contains(c.URL.Query()["o"], option) }
	detailed := asked("DETAILED_ACCOUNTS")
	info := object{
		"_number": shown.number, "project": Project, "branch": githosttest.Target, "change_id": shown.id, "subject": shown.subject, "status": shown.status,
		"owner": shown.owner.json(detailed), "created": timestamp(shown.messages[0].at), "updated": timestamp(shown.updated), "work_in_progress": shown.wip,
	}
	revisions := object{}
	for _, p := range shown.patchSets {
		if asked("ALL_REVISIONS") || asked("CURRENT_REVISION") && p == shown.current() {
			revision := object{"_number": p.number, "kind": "REWORK", "ref": shown.ref(p.number), "uploader": p.uploader.json(detailed)}
			if asked("CURRENT_COMMIT") {
				revision["commit"] = s.commitJSON(p.commit)
			}
			revisions[string(p.commit)] = revision
			info["current_revision"], info["revisions"] = shown.current().commit, revisions
		}
	}
	if asked("MESSAGES") {
		var messages []object
		for i, m := range shown.messages {
			messages = append(messages, object{
				"id": fmt.Sprintf("%020x%020x", shown.number, i), "author": m.author.json(detailed), "date": timestamp(m.at), "message": m.text, "tag": m.tag,
			})
		}
		info["messages"] = messages
	}
	if asked("DETAILED_LABELS") {
		info["labels"], info["permitted_labels"] = labelsJSON(shown, detailed), permittedJSON(c.caller)
	}
	if asked("SUBMIT_REQUIREMENTS") {
		info["submit_requirements"] = s.requirementsJSON(shown)
	}
	return info
}

// formatValues returns values as in "-1", " 0" and "+1".
func formatValues(limits [2]int) (values []string) {
	for value := limits[0]; value <= limits[1]; value++ {
		values = append(values, strings.Replace(fmt.Sprintf("%+d", value), "+0", " 0", 1))
	}
	return values
}

func labelsJSON(c *change, detailed bool) object {
	infos := object{}
	for label, limits := range labels {
		values, all := object{}, []object{}
		for _, value := range formatValues(limits) {
			values[value] = "The meaning of " + value
		}
		for key, given := range c.current().votes {
			if key.label == label {
				entry := key.by.json(detailed)
				entry["value"] = given.value
				all = append(all, entry)
			}
		}
		infos[label] = object{"values": values, "all": all}
	}
	return infos
}

func permittedJSON(caller *account) object {
	values := object{}
	for label := range labels {
		if limits := permitted(caller, label); limits != [2]int{} {
			values[label] = formatValues(limits)
		}
	}
	return values
}

// requirementsJSON gives each required label the usual requirement: the highest vote, and not the lowest.
func (s *Server) requirementsJSON(c *change) []object {
	results := []object{{"name": "No-Unresolved-Comments", "status": "NOT_APPLICABLE"}}
	for _, label := range s.required {
		var values []int
		for key, given := range c.current().votes {
			if key.label == label {
				values = append(values, given.value)
			}
		}
		met := slices.Contains(values, labels[label][1]) && !slices.Contains(values, labels[label][0])
		results = append(results, object{
			"name": label, "status": map[bool]string{true: "SATISFIED", false: "UNSATISFIED"}[met],
			"submittability_expression_result": object{"expression": fmt.Sprintf("label:%s=MAX AND -label:%[1]s=MIN", label), "fulfilled": met},
		})
	}
	return results
}
