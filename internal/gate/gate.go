// Package gate is the rate limit and the circuit breaker that every call to a provider passes. Both are in the
// database, so all servers share them.
package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"paydesk/internal/postgres"
)

const (
	// tripAfter is how many different payments must fail in a row. A few that always fail are no outage.
	tripAfter = 5
	// probeGap is how often one call is let through an open breaker.
	probeGap = 5 * time.Second
	// Background work books a slot only a little ahead, so the slots beyond are free for whoever is waiting at a page.
	backgroundReach = 250 * time.Millisecond
	urgentReach     = 2 * time.Second
	// horizon is further ahead than any booking goes, with room for servers' clocks to differ. A clock that is set back stops calls for no longer.
	horizon = 10 * time.Second
	// patience is how long background work keeps asking for a slot.
	patience = 15 * time.Second
)

// Why a call was not made.
var (
	ErrOpen = errors.New("not asked: the provider has stopped answering, so only a test call goes out every few seconds")
	ErrBusy = errors.New("not asked: the limit on calls to the provider is reached")
)

// Gate admits calls.
type Gate struct {
	db  *postgres.DB
	gap time.Duration
}

// New makes a gate that starts at most so many calls a second to each provider.
func New(db *postgres.DB, perSecond int) *Gate {
	return &Gate{db: db, gap: time.Second / time.Duration(perSecond)}
}

type backgroundKey struct{}

// InBackground marks work that nobody is waiting for.
func InBackground(ctx context.Context) context.Context {
	return context.WithValue(ctx, backgroundKey{}, true)
}

// Enter waits for a slot. An urgent call is not treated as background work, even from a worker.
func (g *Gate) Enter(ctx context.Context, provider string, urgent bool) error {
	reach, giveUp := urgentReach, time.Now()
	if ctx.Value(backgroundKey{}) != nil && !urgent {
		reach, giveUp = backgroundReach, giveUp.Add(patience)
	}
	for {
		booked, wait, err := g.book(ctx, provider, reach)
		if err != nil {
			return err
		}
		if !booked && time.Now().After(giveUp) {
			return ErrBusy
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
		if booked {
			return nil
		}
	}
}

// book gives the wait for a slot that it booked, or else until it should be asked again.
func (g *Gate) book(ctx context.Context, provider string, reach time.Duration) (booked bool, wait time.Duration, err error) {
	var answer struct {
		Slot time.Time
		Open bool
	}
	// A time beyond the horizon came from a clock that was wrong, and is dropped.
	now := g.db.Now()
	err = g.db.Read(ctx, &answer, `WITH booked AS (INSERT INTO gates AS g VALUES (?0, CAST(?1 AS timestamptz) + CAST(?3 AS interval)) ON CONFLICT (provider) DO UPDATE
			SET next_slot = CASE WHEN g.next_slot BETWEEN ?1 AND ?5 THEN g.next_slot ELSE ?1 END + CAST(?3 AS interval), probe_at = CASE WHEN g.probe_at IS NOT NULL THEN CAST(?4 AS timestamptz) END
			WHERE g.next_slot NOT BETWEEN ?2 AND ?5 AND coalesce(g.probe_at NOT BETWEEN ?1 AND ?5, true)
			RETURNING json_build_object('slot', next_slot) AS answer)
		SELECT coalesce((SELECT answer FROM booked), (SELECT json_build_object('open', probe_at IS NOT NULL) FROM gates WHERE provider = ?0), '{}')`,
		provider, now, now.Add(reach), fmt.Sprint(g.gap.Microseconds(), " us"), now.Add(probeGap), now.Add(horizon))
	switch {
	case err != nil:
		return false, 0, fmt.Errorf("ask for a slot: %w", err)
	case answer.Open:
		return false, 0, ErrOpen
	case answer.Slot.IsZero():
		return false, backgroundReach/2 + rand.N(backgroundReach/2), nil
	}
	return true, answer.Slot.Add(-g.gap).Sub(g.db.Now()), nil
}

// Report tells the breaker how a call about the record that key names went, and says whether it is open. An answer closes it.
func (g *Gate) Report(ctx context.Context, provider, key string, answered bool) (open bool) {
	var err error
	switch {
	case ctx.Err() != nil: // We gave up, which says nothing of the provider.
	case answered:
		_, err = g.db.ExecContext(ctx, "UPDATE gates SET failing = '{}', probe_at = NULL WHERE provider = ? AND failing <> '{}'", provider)
	default:
		err = g.db.Read(ctx, &open, `UPDATE gates SET failing = (CAST(?1 AS text) || array_remove(failing, ?1))[1 : ?2],
			probe_at = CASE WHEN cardinality(array_remove(failing, ?1)) + 1 >= ?2 THEN coalesce(probe_at, ?3) END
			WHERE provider = ?0 RETURNING to_json(probe_at IS NOT NULL)`, provider, key, tripAfter, g.db.Now().Add(probeGap))
	}
	if err != nil {
		slog.ErrorContext(ctx, "the circuit breaker was not updated", "error", err)
	}
	return open
}

// Call makes one call through the gate, and reports it. The call says whether the provider answered.
func (g *Gate) Call(ctx context.Context, provider, key string, call func() (answered bool)) error {
	if err := g.Enter(ctx, provider, false); err != nil {
		return err
	}
	g.Report(ctx, provider, key, call())
	return nil
}
