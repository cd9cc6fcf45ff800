package transition

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"paydesk/internal/gate"
	"paydesk/internal/incident"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
)

// ClaimDue leases orders whose query or expiry is due, oldest first.
func ClaimDue(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
	return queue.Claim[queue.Advance](ctx, tx, limit, `UPDATE orders SET due_at = ?1 WHERE id = ANY (ARRAY(
		SELECT id FROM orders WHERE due_at <= ?0 ORDER BY due_at LIMIT ?2 FOR NO KEY UPDATE SKIP LOCKED)) RETURNING id AS order_id`)
}

// Advance does what the timers owe an order: due refunds, starts and queries, closing at the provider what we no longer
// want paid, and expiry.
func (s *Service) Advance(ctx context.Context, orderID int64) error {
	o, err := orderdb.ByID(ctx, s.db, orderID)
	if err != nil {
		return err
	}
	queried := false
	for _, r := range o.Refunds {
		if !r.NextAt.IsZero() && !r.NextAt.After(s.db.Now()) {
			if err := s.pushRefund(ctx, o, r, asker{}); err != nil {
				return err
			}
		}
	}
	for _, p := range o.Payments {
		if !p.Due(s.db.Now()) {
			continue
		}
		queried = true
		if err := s.watch(ctx, o, p); err != nil {
			return err
		}
	}
	if queried {
		return nil
	}
	if paused, err := s.closingPaused(ctx, o); paused || err != nil {
		return cmp.Or(err, s.putOff(ctx, o))
	}
	_, err = s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		if s.apply(tx, chain, order.Evidence{Signal: order.Expire, Source: order.FromTimer}) == order.Refused {
			saveOrder(tx, chain.Order) // Nothing more is due: give the lease back.
		}
		return nil
	})
	return err
}

// watch starts a payment that is queued, and otherwise queries it, and closes it if the order no longer wants it.
// Of the workers that try at once, one gets the claim.
func (s *Service) watch(ctx context.Context, o *order.Order, p order.Payment) error {
	// The wait for a slot comes before the claim, whose times must be those of the call.
	err := s.gate.Enter(ctx, p.Provider, p.State == order.PaymentQueued)
	if err != nil {
		return s.heldBack(ctx, o, err)
	}
	var source order.Source
	paymentNo := p.No
	o, err = s.locked(ctx, o.ID, func(tx *postgres.Tx, chain order.Chain) error {
		if d := order.Decide(chain, order.Evidence{Signal: order.Claim, PaymentNo: paymentNo}, tx.Now); d.Outcome == order.Applied {
			stored := chain.Order.Payment(paymentNo)
			if p, source = d.Payment, order.FromQuery; p.Sends > stored.Sends {
				source = order.FromStart
			}
			*stored = p
			savePayment(tx, stored)
		}
		saveOrder(tx, chain.Order)
		return nil
	})
	if err != nil || source == "" {
		return err
	}
	after, answer, err := s.ask(ctx, o, p, source, asker{admitted: true})
	if err != nil || !stoppable(answer) || !after.Payment(p.No).Live() || after.WantsMoney(s.db.Now()) {
		return err
	}
	paused, err := s.closingPaused(ctx, after)
	if err == nil && !paused {
		_, _, err = s.closeAtProvider(ctx, after, *after.Payment(p.No), asker{})
	}
	return err
}

// closingPaused reports whether an order's time is up, and an incident keeps it open.
func (s *Service) closingPaused(ctx context.Context, o *order.Order) (bool, error) {
	if !o.Closable() || s.db.Now().Before(o.ExpiresAt) {
		return false, nil
	}
	return incident.PausesClosing(ctx, s.db, o.ID)
}

// heldBack puts the order's work off if the gate refused it, and otherwise gives the error.
func (s *Service) heldBack(ctx context.Context, o *order.Order, err error) error {
	if errors.Is(err, gate.ErrOpen) || errors.Is(err, gate.ErrBusy) {
		return s.putOff(ctx, o)
	}
	return err
}

// putOff has the sweeper come back soon. It counts nothing, and tells the timeline nothing.
func (s *Service) putOff(ctx context.Context, o *order.Order) error {
	_, err := s.db.ExecContext(ctx, "UPDATE orders SET due_at = ? WHERE id = ? AND due_at IS NOT NULL", order.AfterOutage(o.No, s.db.Now()), o.ID)
	return err
}

// stoppable reports whether an answer leaves a payment that takes a close call to end.
func stoppable(answer order.Signal) bool {
	return answer == order.SaysWaiting || answer == order.SaysUnsent
}

// Requery asks the provider now about an order's unfinished refunds, and about its payments that are
// recent or hold money. It says unknown if any is, else paid if any is, and else what the newest payment is.
func (s *Service) Requery(ctx context.Context, o *order.Order, actor string) (order.Signal, error) {
	for _, r := range o.Refunds {
		if r.Unfinished() {
			if err := s.pushRefund(ctx, o, r, asker{actor: actor}); err != nil {
				return "", err
			}
		}
	}
	const recent = 3
	var answers []order.Signal
	for i, p := range slices.Backward(o.Payments) {
		age := len(o.Payments) - 1 - i
		if p.State != order.PaymentSucceeded && !p.Live() && age > 0 && (age >= recent || s.boundProvider(&p) == nil) {
			continue
		}
		_, answer, err := s.ask(ctx, o, p, order.FromQuery, asker{actor: actor})
		if answers = append(answers, answer); err != nil {
			return "", err
		}
		if answer == order.SaysUnknown {
			break // The rest would most likely time out too.
		}
	}
	for _, weighty := range []order.Signal{order.SaysUnknown, order.SaysPaid} {
		if slices.Contains(answers, weighty) {
			return weighty, nil
		}
	}
	return cmp.Or(answers...), nil
}
