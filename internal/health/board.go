package health

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
	"paydesk/internal/webhook"
)

// Span is a length of time that the charts can show.
type Span struct {
	Name  string
	step  time.Duration
	steps int
}

// Spans start with the default.
var Spans = []Span{{"hour", time.Minute, 60}, {"day", time.Hour, 24}, {"week", 6 * time.Hour, 28}}

// Board is all that the health page shows.
type Board struct {
	Series    Series
	Providers []Provider
	// Backlog has a pile for each cause that has orders, and then for each kind of open case.
	Backlog []Pile          `json:"backlog"`
	Firing  []webhook.Alert `json:"firing"`
	// Workers counts the processes that are alive, and Heartbeat is the last word from any.
	Workers   int       `json:"workers"`
	Heartbeat time.Time `json:"heartbeat"`
	// NextDue is the earliest time of any work that waits for a worker.
	NextDue time.Time `json:"next_due"`
	Now     time.Time
}

// Provider is where one provider stands.
type Provider struct {
	Name        string
	BreakerOpen bool
	// The last good notice and query, of the last five weeks.
	LastNotice, LastQuery time.Time
}

// Pile is the unfinished orders of one cause, or the open cases of one kind.
type Pile struct {
	Cause  string         `json:"cause"`
	Cases  bool           `json:"cases"`
	Count  int64          `json:"count"`
	Money  []money.Amount `json:"money"`
	Oldest time.Time      `json:"oldest"`
}

const (
	// aliveWithin allows for a few missed beats.
	aliveWithin = 4 * TickEvery
	// behindAfter is how long due work may wait before the workers count as behind.
	behindAfter = 2 * time.Minute
)

func mayRead(ctx context.Context, db *postgres.DB, by authz.Actor) error {
	return audit.Require(ctx, db, by, authz.ReadHealth, audit.Entry{Action: audit.ViewHealth})
}

// Board reads the page for a person, over the span of that name.
func (m *Monitor) Board(ctx context.Context, by authz.Actor, span string) (Board, error) {
	if err := mayRead(ctx, m.DB, by); err != nil {
		return Board{}, err
	}
	i := slices.IndexFunc(Spans, func(s Span) bool { return s.Name == span })
	if i < 0 {
		return Board{}, fault.New(fault.NotFound, "no_page")
	}
	return m.board(ctx, Spans[i])
}

var backlog = func() string {
	var parts []string
	for i, b := range search.Backlogs {
		if b.Cause == string(order.CaseUndelivered) {
			// Once a delivery has failed, its order has a case, and those are summed already.
			parts = append(parts, fmt.Sprintf(`SELECT %d, kind, false, currency, count, amount, (SELECT created_at FROM orders WHERE id = (
				SELECT order_id FROM cases WHERE kind = q.kind AND closed_at IS NULL ORDER BY kind, id LIMIT 1)) FROM case_queues q WHERE kind = 'undelivered'`, i))
			b.Where = `id = ANY (ARRAY(SELECT order_id FROM deliveries WHERE state = 'pending'))
				AND (open_case IS NULL OR (SELECT count(*) = 0 FROM cases WHERE order_id = orders.id AND kind = 'undelivered' AND closed_at IS NULL))`
		}
		parts = append(parts, fmt.Sprintf(`SELECT %d AS place, '%s' AS cause, false AS cases, currency, count(*) AS count, sum(amount) AS amount, min(created_at) AS oldest
			FROM orders WHERE %s GROUP BY currency`, i, b.Cause, b.Where))
	}
	return `SELECT cause, cases, sum(count) AS count, min(oldest) AS oldest, json_agg(json_build_object('amount', amount, 'currency', currency) ORDER BY currency) FILTER (WHERE amount > 0) AS money
		FROM (SELECT place, cause, cases, currency, sum(count) AS count, sum(amount) AS amount, min(oldest) AS oldest
			FROM (` + strings.Join(parts, " UNION ALL ") + ` UNION ALL SELECT 99, kind, true, currency, count, amount, oldest FROM case_queues) p GROUP BY 1, 2, 3, 4) p
		GROUP BY place, cause, cases ORDER BY place, count DESC, cause`
}()

func (m *Monitor) board(ctx context.Context, span Span) (Board, error) {
	now := m.DB.Now()
	var read struct {
		Board
		Open []string             `json:"open"`
		Last map[string]time.Time `json:"last"`
	}
	err := m.DB.Read(ctx, &read, `SELECT json_build_object('backlog', (SELECT json_agg(b) FROM (`+backlog+`) b), 'next_due', next_due(),
		'firing', (SELECT json_agg(a ORDER BY id) FROM alerts a WHERE resolved_at IS NULL), 'open', (SELECT json_agg(provider) FROM gates WHERE probe_at IS NOT NULL),
		'last', (SELECT json_object_agg(name, at) FROM (SELECT provider || ' ' || signal AS name, max(last_at) AS at FROM tallies
			WHERE minutes = 60 AND signal IN ('noticed', 'answered') GROUP BY provider, signal) l),
		'workers', count(*) FILTER (WHERE at > ?), 'heartbeat', max(at)) FROM heartbeats`, now.Add(-aliveWithin))
	if err != nil {
		return Board{}, fmt.Errorf("read the health board: %w", err)
	}
	b, unit := read.Board, min(span.step, time.Hour)
	b.Now = now
	b.Series, err = readSeries(ctx, m.DB, now.Truncate(unit).Add(unit), span.step, span.steps)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(m.Providers), maps.Keys(b.Series.by))))) {
		b.Providers = append(b.Providers, Provider{
			Name: name, BreakerOpen: slices.Contains(read.Open, name), LastNotice: read.Last[name+" noticed"], LastQuery: read.Last[name+" answered"],
		})
	}
	return b, err
}

// Down names the provider whose calls are paused, if that is only one.
func (b Board) Down() string {
	if down := slices.DeleteFunc(slices.Clone(b.Providers), func(p Provider) bool { return !p.BreakerOpen }); len(down) == 1 {
		return down[0].Name
	}
	return ""
}

// Lag is how long the oldest due work has waited.
func (b Board) Lag() time.Duration {
	if b.NextDue.IsZero() {
		return 0
	}
	return max(0, b.Now.Sub(b.NextDue))
}

// Behind reports whether due work has waited too long.
func (b Board) Behind() bool { return b.Lag() > behindAfter }

// FiringAt lists the alerts that point to one side.
func (b Board) FiringAt(side Side) []webhook.Alert {
	return slices.DeleteFunc(slices.Clone(b.Firing), func(a webhook.Alert) bool {
		return !slices.ContainsFunc(rules, func(r rule) bool { return r.Name == a.Rule && r.side == side })
	})
}
