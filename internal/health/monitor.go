package health

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"paydesk/internal/notify"
	"paydesk/internal/postgres"
)

const (
	// TickEvery is how often each worker process counts, and says that it lives.
	TickEvery = 10 * time.Second
	// recount is how far back each tick counts again, for events that committed late and notices that followed a query.
	recount = 2 * time.Minute
	// After a pause, counting catches up this much at a time, from no further back than the longest chart.
	catchUp = 20 * time.Minute
	week    = 7 * 24 * time.Hour
)

// Monitor counts signals and raises alerts. Any number may run.
type Monitor struct {
	DB       *postgres.DB
	Messages *notify.Service
	// Zone is where the shop's day ends.
	Zone *time.Location
	// Providers are those that are set up.
	Providers []string
}

// Beat says that a worker process lives.
func (m *Monitor) Beat(ctx context.Context, worker string) error {
	_, err := m.DB.ExecContext(ctx, "INSERT INTO heartbeats VALUES (?0, ?1) ON CONFLICT (worker) DO UPDATE SET at = ?1", worker, m.DB.Now())
	return err
}

// Tick counts up to now, and then fires and resolves alerts.
func (m *Monitor) Tick(ctx context.Context) (err error) {
	for done := false; !done && err == nil; {
		err = m.DB.InTx(ctx, func(tx *postgres.Tx) error {
			var state struct {
				TalliedUntil time.Time  `json:"tallied_until"`
				Thresholds   Thresholds `json:"thresholds"`
			}
			state.Thresholds = Defaults()
			if err := tx.Read(ctx, &state, "SELECT to_json(m) FROM monitor m FOR UPDATE"); err != nil {
				return err
			}
			tx.Restamp()
			until, err := tally(ctx, tx, state.TalliedUntil)
			if done = !until.Before(tx.Now); !done || err != nil {
				return err
			}
			return cmp.Or(m.watch(ctx, tx, state.Thresholds), m.watchUse(ctx, tx, state.Thresholds))
		})
	}
	if err != nil {
		return fmt.Errorf("count the signals: %w", err)
	}
	return nil
}

// tally counts the next stretch, and gives its end.
func tally(ctx context.Context, tx *postgres.Tx, from time.Time) (until time.Time, err error) {
	if from.IsZero() {
		if err := tx.Read(ctx, &from, "SELECT to_json(coalesce(min(at), ?)) FROM events WHERE mark = 'started'", tx.Now); err != nil {
			return until, err
		}
	}
	from = tx.Now.Add(-min(max(0, tx.Now.Sub(from)), week))
	since, until := from.Add(-recount).Truncate(time.Minute), from.Add(min(catchUp, tx.Now.Sub(from)))
	tx.Write(`DELETE FROM tallies WHERE minutes = 1 AND since >= ?0;
		INSERT INTO tallies SELECT 1, date_trunc('minute', at), provider, signal, sum(copies), max(at) FROM signals(?0, ?1) GROUP BY 2, 3, 4;
		DELETE FROM tallies WHERE minutes = 60 AND since >= ?2;
		INSERT INTO tallies SELECT 60, date_trunc('hour', since, 'UTC'), provider, signal, sum(count), max(last_at) FROM tallies WHERE minutes = 1 AND since >= ?2 GROUP BY 2, 3, 4;
		UPDATE monitor SET tallied_until = ?1`, since, until, since.Truncate(time.Hour))
	return until, nil
}

// Purge drops what no chart reaches back to.
func Purge(ctx context.Context, db *postgres.DB) error {
	_, err := db.ExecContext(ctx, `DELETE FROM tallies WHERE minutes = 1 AND since < ?0; DELETE FROM tallies WHERE minutes = 60 AND since < ?1;
		DELETE FROM heartbeats WHERE at < ?0 AND at < (SELECT max(at) FROM heartbeats)`, db.Now().Add(-24*time.Hour), db.Now().Add(-5*week))
	return err
}
