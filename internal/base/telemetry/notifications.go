package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// WatchNotifications adds the metrics on the webhooks and commit statuses that wait to be delivered.
func (m *Metrics) WatchNotifications(backlog func() (count int, longestWait time.Duration)) {
	with := labelled(m.registry, nil)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "waiting_notifications", Help: "Webhooks and commit statuses that have not been delivered yet."}, func() float64 {
		count, _ := backlog()
		return float64(count)
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "oldest_notification_age_seconds", Help: "Time for which the oldest undelivered notification has waited, or 0."}, func() float64 {
		_, longestWait := backlog()
		return longestWait.Seconds()
	})
}

// NotificationAbandoned counts a notification that will never be delivered.
func (m *Metrics) NotificationAbandoned() { m.abandonedNotifications.Inc() }
