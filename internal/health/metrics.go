package health

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"paydesk/internal/search"
	"paydesk/internal/webhook"
)

// Metrics are the board's figures over the last hour. They come from the database, so every server gives the same.
func (m *Monitor) Metrics(ctx context.Context) (prometheus.Gatherer, error) {
	b, err := m.board(ctx, Spans[0])
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) func(value float64, values ...string) {
		g := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "paydesk", Name: name, Help: help}, labels)
		registry.MustRegister(g)
		return func(value float64, values ...string) { g.WithLabelValues(values...).Set(value) }
	}
	count := gauge("last_hour", "What was counted in the last hour.", "provider", "figure")
	share := gauge("last_hour_ratio", "Shares over the last hour; absent with no payments.", "provider", "figure")
	last := gauge("last_good_timestamp_seconds", "When the last good notice or query was.", "provider", "kind")
	breaker := gauge("breaker_open", "1 while calls to the provider are paused.", "provider")
	firing := gauge("alert_firing", "1 while the alert is firing.", "provider", "rule")
	for _, p := range b.Providers {
		for _, f := range Figures {
			if value, sample := f.Value(b.Series.Total(p.Name)); f.Of == nil {
				count(float64(value), p.Name, f.Name)
			} else if sample > 0 {
				share(float64(value)/100, p.Name, f.Name)
			}
		}
		for _, r := range rules {
			firing(oneIf(slices.ContainsFunc(b.Firing, func(a webhook.Alert) bool { return a.Rule == r.Name && a.Provider == p.Name })), p.Name, r.Name)
		}
		last(seconds(p.LastNotice), p.Name, "notice")
		last(seconds(p.LastQuery), p.Name, "query")
		breaker(oneIf(p.BreakerOpen), p.Name)
	}
	size := gauge("backlog", "Unfinished orders by cause, and open cases by kind.", "cause")
	sum := gauge("backlog_minor_units", "The money of the backlog.", "cause", "currency")
	age := gauge("backlog_oldest_seconds", "The age of the oldest in the backlog.", "cause")
	for _, cause := range search.Backlogs {
		size(0, cause.Cause)
	}
	for _, pile := range b.Backlog {
		if pile.Cases {
			pile.Cause = "case_" + pile.Cause
		}
		size(float64(pile.Count), pile.Cause)
		age(b.Now.Sub(pile.Oldest).Seconds(), pile.Cause)
		for _, amount := range pile.Money {
			sum(float64(amount.Minor), pile.Cause, amount.Currency)
		}
	}
	gauge("workers", "Worker processes that are alive.")(float64(b.Workers))
	gauge("worker_heartbeat_timestamp_seconds", "When any worker was last heard from.")(seconds(b.Heartbeat))
	gauge("work_lag_seconds", "How long the oldest due work has waited.")(b.Lag().Seconds())
	return registry, nil
}

func seconds(t time.Time) float64 { return float64(max(0, t.Unix())) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
