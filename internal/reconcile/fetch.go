package reconcile

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/gate"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

const (
	// A day's bill is asked for each hour for three days. After a stop, fetching goes back at most a month.
	fetchGap, maxFetches, maxDaysBack = time.Hour, 72, 30
	// quietAfter is how often a provider must say that it has no bill before a day on which we took nothing counts as empty.
	quietAfter = 12
)

// FetchDue fetches and reconciles each daily bill that is due.
func (s *Service) FetchDue(ctx context.Context) (err error) {
	for _, p := range s.Transitions.Providers() {
		if fetcher, fetches := p.(provider.BillFetcher); fetches {
			err = errors.Join(err, s.fetchFrom(gate.InBackground(ctx), fetcher))
		}
	}
	return err
}

func (s *Service) fetchFrom(ctx context.Context, from provider.BillFetcher) error {
	// A shop's first bill is that of a day on which Paydesk had orders, or its old system's would all be strangers.
	newest := from.NewestBill(s.DB.Now())
	_, until := from.BillDay(newest)
	_, err := s.DB.ExecContext(ctx, `INSERT INTO bill_fetches (provider, day, due_at) SELECT ?0, CAST(?1 AS date) - back, ?2
		FROM generate_series(0, least(?3, coalesce(CAST(?1 AS date) - (SELECT max(day) FROM bill_fetches WHERE provider = ?0), 0))) back
		WHERE (SELECT min(created_at) FROM orders) < ?4 ON CONFLICT DO NOTHING`, from.Name(), newest, s.DB.Now(), maxDaysBack, until)
	for err == nil {
		var due Fetch
		err = s.DB.Read(ctx, &due, `UPDATE bill_fetches f SET attempts = attempts + 1, due_at = CASE WHEN attempts + 1 < ?3 THEN CAST(?2 AS timestamptz) END WHERE provider = ?0 AND day = (
			SELECT day FROM bill_fetches WHERE provider = ?0 AND due_at <= ?1 ORDER BY day LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING to_json(f)`,
			from.Name(), s.DB.Now(), s.DB.Now().Add(fetchGap), maxFetches)
		if errors.Is(err, postgres.ErrNotFound) {
			return nil
		}
		if err == nil {
			err = s.fetch(ctx, from, due)
		}
	}
	return err
}

func (s *Service) fetch(ctx context.Context, from provider.BillFetcher, due Fetch) error {
	_, failure := s.spooled(ctx, authz.System, from.Name(), func(to io.Writer) error { return s.Transitions.FetchBill(ctx, from, due.Day, to) })
	if errors.Is(failure, provider.ErrNoBill) && due.Attempts >= quietAfter {
		since, until := from.BillDay(due.Day)
		var tookMoney bool
		err := s.DB.Read(ctx, &tookMoney, "SELECT to_json(EXISTS (SELECT FROM payments WHERE state = 'succeeded' AND paid_at >= ? AND paid_at < ? AND provider = ?))", since, until, from.Name())
		if err == nil && !tookMoney {
			failure = nil
		}
	}
	if failure == nil {
		_, err := s.DB.ExecContext(ctx, "UPDATE bill_fetches SET problem = '', due_at = NULL WHERE provider = ? AND day = ?", from.Name(), due.Day)
		return err
	}
	problem := postgres.Excerpt(failure.Error(), 300)
	slog.WarnContext(ctx, "the day's bill was not reconciled", "provider", from.Name(), "day", due.Day, "error", problem)
	_, err := s.DB.ExecContext(ctx, "UPDATE bill_fetches SET problem = ? WHERE provider = ? AND day = ?", problem, from.Name(), due.Day)
	return err
}
