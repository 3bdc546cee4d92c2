package config

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
)

// The manual states these limits.
const (
	maxRouteNames     = 1000
	maxRouteNameBytes = 1000
)

// routeKeys are the keys with which a webhook or a Slack channel chooses its events.
var routeKeys = document.Keys[notify.Route]{
	document.NewKey("events", "The events to send. The default is all of them.",
		document.ListOf(document.NewType(document.EnumSchema(notify.EventTypes()...), readEventType)),
		func(route *notify.Route, events []notify.EventType) { route.Events = events }),
	document.NewKey("tasks", "Sends only the events about these tasks or jobs, or about the tests under tests. A * stands for any text.",
		routeNamesType, func(route *notify.Route, names []string) { route.Tasks = names }),
	document.NewKey("tests", "Sends only the events about these tests, or about the tasks under tasks. A * stands for any text.",
		routeNamesType, func(route *notify.Route, names []string) { route.Tests = names }),
}

func readEventType(r *document.Reader, n *document.Node, _ string) notify.EventType {
	event := notify.EventType(n.Text)
	if !slices.Contains(notify.EventTypes(), event) {
		r.Errorf(n.Line, "unknown event %q; the events are %s", n.Text, notify.EventTypes())
	}
	return event
}

var routeNamesType = document.Texts.Checked(func(r *document.Reader, n *document.Node, what string, names []string) {
	if n.Kind == document.List && len(n.Items) == 0 {
		r.Warnf(n.Line, "%s is empty, which has no effect", what)
	}
	if len(names) > maxRouteNames {
		r.Errorf(n.Line, "%s has %d entries, and the limit is %d; use patterns with *", what, len(names), maxRouteNames)
	}
	for _, item := range n.Items {
		if item.Kind != document.Scalar {
			continue
		}
		if strings.TrimSpace(item.Text) == "" || len(item.Text) > maxRouteNameBytes {
			r.Errorf(item.Line, "an entry of %s must be a name or a pattern of 1 to %d bytes", what, maxRouteNameBytes)
		} else if glob.HasAlternatives(item.Text) {
			r.Warnf(item.Line, "the braces in %q are taken as text; list each name or pattern", item.Text)
		} else if space := document.FindOddSpace(item.Text); space != "" {
			r.Warnf(item.Line, "%q has %s, and so probably matches nothing", item.Text, space)
		}
	}
})

// checkRoute warns of the events that a route asks for, but can never get.
func checkRoute(r *document.Reader, line int, route notify.Route) {
	if len(route.Tasks) > 0 || len(route.Tests) == 0 {
		return
	}
	for _, event := range route.Events {
		if slices.Contains([]notify.EventType{notify.OutageBegan, notify.OutageEnded, notify.MeasureStepped}, event) {
			r.Warnf(line, "%s is about a task and names no test, so it is not sent here; add tasks", event)
		}
	}
}
