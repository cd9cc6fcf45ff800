// Package usage spends credits on model calls, once for each request ID. It never touches an order or a payment.
package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/ledger"
	"paydesk/internal/postgres"
)

// State is where a call stands.
type State string

// The states. Expired is not stored: it is a hold whose time is up.
const (
	Held     State = "held"
	Charged  State = "charged"
	Released State = "released"
	Expired  State = "expired"
)

// Call is one model call, as it was priced.
type Call struct {
	RequestID string    `json:"request_id"`
	UserID    string    `json:"user_id"`
	OrderNo   string    `json:"order_no"`
	State     State     `json:"state"`
	Held      int64     `json:"held"`
	ExpiresAt time.Time `json:"expires_at"`
	Credits   int64     `json:"credits"`
	// Shortfall is what a held call cost beyond all that the user could spend. It is not owed.
	Shortfall int64 `json:"shortfall"`
	// Balance is the user's, after the call's last step.
	Balance        int64  `json:"balance"`
	Model          string `json:"model"`
	BillingVersion int    `json:"billing_version"`
	Tokens
	catalog.Rates
	DurationMS int64     `json:"duration_ms"`
	At         time.Time `json:"at"`
}

// StateAt is the state, once time is allowed for.
func (c Call) StateAt(now time.Time) State {
	if c.State == Held && !now.Before(c.ExpiresAt) {
		return Expired
	}
	return c.State
}

// Path is the call's page in the console.
func (c Call) Path() string { return "/usage?request_id=" + url.QueryEscape(c.RequestID) }

// Meter charges calls.
type Meter struct {
	DB *postgres.DB
	// Zone is where the shop's day ends.
	Zone *time.Location
}

// Read finds a call. It checks no permission.
func Read(ctx context.Context, db postgres.Reader, requestID string) (c Call, err error) {
	if err = db.Read(ctx, &c, "SELECT to_json(u) FROM usage_rows u WHERE request_id = ?", requestID); errors.Is(err, postgres.ErrNotFound) {
		return c, fault.New(fault.NotFound, "no_usage")
	}
	return c, err
}

// spending is what a charge depends on, under the locks of its request ID and its user's account.
type spending struct {
	// Balance is nil for a user who has no account.
	Balance    *int64         `json:"balance"`
	Held       int64          `json:"held"`
	Today      int64          `json:"today"`
	DailyLimit *int64         `json:"daily_limit"`
	Earlier    *Call          `json:"earlier"`
	Price      *catalog.Price `json:"price"`
	OrderID    int64          `json:"order_id"`

	tx  *postgres.Tx
	day string
}

func (m Meter) locked(ctx context.Context, c Call, work func(spending) error) error {
	if err := cmp.Or(fault.Name("request_id", c.RequestID, 200), fault.UserID(c.UserID), fault.OptionalLine("order_no", c.OrderNo, 64)); err != nil {
		return err
	}
	return m.DB.InTx(ctx, func(tx *postgres.Tx) error {
		s := spending{tx: tx, day: tx.Now.In(m.Zone).Format(time.DateOnly)}
		switch err := tx.Read(ctx, &s, "SELECT lock_spending(?, ?, ?, ?, ?, ?)", c.RequestID, c.UserID, c.Model, c.OrderNo, s.day, tx.Now); {
		case err != nil:
			return fmt.Errorf("lock the credits of a call: %w", err)
		case s.Earlier != nil && s.Earlier.UserID != c.UserID:
			return errDiffers(c)
		case s.Balance == nil:
			s.Balance = new(int64)
			ledger.OpenAccount(tx, c.UserID)
		}
		return work(s)
	})
}

func errDiffers(c Call) error { return fault.New(fault.Conflict, "usage_differs", c.RequestID) }

// reserved is what this very call holds.
func (s spending) reserved() int64 {
	if s.Earlier != nil && s.Earlier.StateAt(s.tx.Now) == Held {
		return s.Earlier.Held
	}
	return 0
}

// afford gives as much of a cost as the user may spend, and why that is not all. A hold is honoured if a limit has
// been lowered since, but not if a refund has taken the credits.
func (s spending) afford(cost int64) (int64, error) {
	others := s.Held - s.reserved()
	available := min(*s.Balance, max(s.reserved(), *s.Balance-others))
	room := available
	if s.DailyLimit != nil {
		room = min(available, max(s.reserved(), *s.DailyLimit-s.Today-others))
	}
	switch {
	case cost > available:
		return room, fault.New(fault.Unpaid, "credits_short", cost, available)
	case cost > room:
		return room, fault.New(fault.Throttled, "daily_limit", cost, room, *s.DailyLimit)
	}
	return cost, nil
}

func (s spending) save(c *Call) {
	c.At, c.Balance = s.tx.Now, *s.Balance-c.Credits
	if s.Earlier != nil {
		s.tx.Write("DELETE FROM usage WHERE request_id = ?", c.RequestID)
	}
	s.tx.Write("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		c.RequestID, c.UserID, bun.NullZero(s.OrderID), c.State, c.Held, postgres.Time(c.ExpiresAt), c.Credits, c.Shortfall, c.Balance,
		c.Model, c.BillingVersion, c.InputTokens, c.CachedTokens, c.OutputTokens, c.Input, c.CachedInput, c.Output, c.DurationMS, c.At)
}
