package search

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/fault"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

// Backlog is one cause for which orders are unfinished. Where is its condition on the table orders.
type Backlog struct{ Cause, Where string }

// Backlogs are counted on the health page, and listed here.
var Backlogs = []Backlog{
	{"paying", "state = 'paying'"},
	{"query_failing", `id IN (SELECT order_id FROM payments WHERE state IN ('queued', 'processing', 'unknown')
		AND (unknowns > 0 OR provider IN (SELECT provider FROM gates WHERE probe_at IS NOT NULL)))`},
	{"review", "state = 'review'"},
	{"undelivered", "id IN (SELECT order_id FROM deliveries WHERE state IN ('pending', 'failed'))"},
	{"refunding", "id IN (SELECT order_id FROM refunds WHERE state IN ('pending', 'unknown'))"},
}

// signals are those of the SQL function that orders can be listed by.
var signals = []string{"paid", "lingering", "timed_out", "rejected", "query_failed", "delivery_failed", "by_query", "paid_twice", "left"}

func (f Filter) restrictTrouble(query *bun.SelectQuery, zone *time.Location) error {
	if f.Incident != 0 {
		query.Where("id IN (SELECT order_id FROM incident_orders WHERE incident_id = ?0) AND created_at >= (SELECT starts_at FROM incidents WHERE id = ?0)", f.Incident)
	}
	if i := slices.IndexFunc(Backlogs, func(b Backlog) bool { return b.Cause == f.Cause }); i >= 0 {
		query.Where(Backlogs[i].Where)
	} else if f.Cause != "" {
		return fault.New(fault.Invalid, "filter", "cause")
	}
	if f.Signal == "" {
		if f.Provider != "" {
			query.Where("EXISTS (SELECT FROM payments WHERE order_id = orders.id AND provider = ?)", strings.ToLower(f.Provider))
		}
		return nil
	}
	since, sinceErr := period.Moment("since", f.Since, zone)
	until, untilErr := period.Moment("until", f.Until, zone)
	if !slices.Contains(signals, f.Signal) || since.IsZero() || until.IsZero() {
		return cmp.Or(sinceErr, untilErr, error(fault.New(fault.Invalid, "filter", "signal")))
	}
	// No signal comes before the minute of its order.
	if minute := f.madeSince.Truncate(time.Minute); minute.After(since) {
		since = minute
	}
	if !f.madeSince.IsZero() {
		query.Where("created_at >= ?", f.madeSince)
	}
	// As a join, a burst that the statistics do not know yet would be read once for each order.
	query.Where("id = ANY (ARRAY(SELECT order_id FROM signals(?0, ?1) WHERE signal = ?2 AND ?3 IN ('', provider)))", since, until, f.Signal, f.Provider)
	return nil
}

// reach is the madeSince that takes in about so many orders, or zero for all. A week has too many signals to read them all for one page.
func (f Filter) reach(ctx context.Context, db *postgres.DB, orders int, before postgres.Cursor, zone *time.Location) (start time.Time, err error) {
	if f.Signal == "" {
		return start, nil
	}
	since, _ := period.Moment("since", f.Since, zone)
	end, _ := period.Moment("until", f.Until, zone)
	if before.ID != 0 {
		end = before.At
	}
	err = db.Read(ctx, &start, `SELECT to_json(created_at) FROM orders WHERE created_at > ? AND created_at < ? ORDER BY created_at DESC OFFSET ? LIMIT 1`, since, end, orders)
	if errors.Is(err, postgres.ErrNotFound) {
		return time.Time{}, nil
	}
	return start, err
}

// IDs gives up to limit orders that match. It checks no permission.
func IDs(ctx context.Context, db *postgres.DB, f Filter, zone *time.Location, limit int) (ids []int64, err error) {
	query := db.NewSelect().Table("orders").Column("id").Limit(int64(limit))
	if err := f.restrict(ctx, db, query, zone); err != nil {
		return nil, err
	}
	err = db.Read(ctx, &ids, "SELECT to_json(ARRAY(?))", query)
	return ids, err
}
