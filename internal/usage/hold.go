package usage

import (
	"cmp"
	"context"
	"time"

	"paydesk/internal/catalog"
	"paydesk/internal/fault"
)

// Lifetimes of a hold, in seconds.
const (
	DefaultHold = 10 * 60
	maxHold     = 24 * 60 * 60
)

// NewHold reserves credits for a call that is about to be made.
type NewHold struct {
	RequestID string `json:"request_id"`
	UserID    string `json:"user_id"`
	Credits   int64  `json:"credits"`
	ExpiresIn int64  `json:"expires_in"`
}

// Hold keeps other calls from spending the credits. A call that is held or charged already is given as it is, with false.
// One that was released or has expired is held again, as a retry needs.
func (m Meter) Hold(ctx context.Context, n NewHold) (c Call, created bool, err error) {
	if err := cmp.Or(fault.Range("credits", n.Credits, 1, catalog.MaxCredits), fault.Range("expires_in", n.ExpiresIn, 1, maxHold)); err != nil {
		return c, false, err
	}
	c = Call{RequestID: n.RequestID, UserID: n.UserID, State: Held, Held: n.Credits}
	err = m.locked(ctx, c, func(s spending) error {
		switch {
		case s.reserved() != 0 && s.reserved() != n.Credits:
			return errDiffers(c)
		case s.reserved() != 0, s.Earlier != nil && s.Earlier.State == Charged:
			c = *s.Earlier
			return nil
		}
		_, err := s.afford(n.Credits)
		if created = err == nil; created {
			c.ExpiresAt = s.tx.Now.Add(time.Duration(n.ExpiresIn) * time.Second)
			s.save(&c)
		}
		return err
	})
	return c, created, err
}

// Release frees the hold of a call that failed. The fault is Conflict if it has been charged.
func (m Meter) Release(ctx context.Context, requestID string) (Call, error) {
	c, err := Read(ctx, m.DB, requestID)
	if err != nil {
		return c, err
	}
	err = m.locked(ctx, c, func(s spending) error {
		switch c = *s.Earlier; c.State {
		case Charged:
			return fault.New(fault.Conflict, "usage_charged")
		case Held:
			c.State = Released
			s.save(&c)
		}
		return nil
	})
	return c, err
}
