package transition

import (
	"context"
	"fmt"
	"slices"

	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
)

// ClaimDue leases orders whose query or expiry is due, oldest first.
func ClaimDue(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
	return queue.Claim[queue.Advance](ctx, tx, limit, `UPDATE orders SET due_at = ?1 WHERE id = ANY (ARRAY(
		SELECT id FROM orders WHERE due_at <= ?0 ORDER BY due_at LIMIT ?2 FOR NO KEY UPDATE SKIP LOCKED)) RETURNING id AS order_id`)
}

// Advance does what the timers owe an order: due queries, closing at the provider what we no longer
// want paid, and expiry.
func (s *Service) Advance(ctx context.Context, orderID int64) error {
	o, err := orderdb.ByID(ctx, s.db, orderID)
	if err != nil {
		return err
	}
	queried := false
	for _, p := range o.Payments {
		if p.NextQueryAt.IsZero() || p.NextQueryAt.After(s.db.Now()) {
			continue
		}
		queried = true
		after, answer, err := s.ask(ctx, orderID, p, order.FromQuery, asker{})
		if err == nil && answer == order.SaysWaiting && after.Payment(p.No).Live() && !after.WantsMoney(s.db.Now()) {
			_, _, err = s.closeAtProvider(ctx, orderID, p, asker{})
		}
		if err != nil {
			return err
		}
	}
	if queried {
		return nil
	}
	_, err = s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		outcome, err := s.apply(ctx, tx, chain, order.Evidence{Signal: order.Expire, Source: order.FromTimer})
		if outcome == order.Refused {
			saveOrder(tx, chain.Order) // Nothing was due after all: give the lease back.
		}
		return err
	})
	return err
}

// Requery asks the provider about an order's newest payments now, newest first. It gives the
// first answer, unless another says paid.
func (s *Service) Requery(ctx context.Context, o *order.Order, actor string) (order.Signal, error) {
	const mostPayments = 3
	var weightiest order.Signal
	for _, p := range slices.Backward(o.Payments[max(0, len(o.Payments)-mostPayments):]) {
		_, answer, err := s.ask(ctx, o.ID, p, order.FromQuery, asker{actor: actor})
		if err != nil {
			return "", err
		}
		if weightiest == "" || answer == order.SaysPaid {
			weightiest = answer
		}
		if answer == order.SaysUnknown {
			break // The rest would most likely time out too.
		}
	}
	return weightiest, nil
}

// asker is who a call to the provider is for. The zero value is the timer.
type asker struct {
	actor      string
	cancelling bool
}

// ask makes one call to the provider, a query or a close, and applies the answer.
func (s *Service) ask(ctx context.Context, orderID int64, p order.Payment, call order.Source, by asker) (*order.Order, order.Signal, error) {
	send := provider.Provider.Query
	if call == order.FromClose {
		send = provider.Provider.Close
	}
	askedAt := s.db.Now()
	e := order.Evidence{Signal: order.SaysUnknown, PaymentNo: p.No, Problem: "this server is not set up for the payment's merchant account"}
	if bound := s.boundProvider(&p); bound != nil {
		e = send(bound, ctx, &p)
	}
	e.Source, e.Actor, e.Cancelling, e.AskedAt = call, by.actor, by.cancelling, askedAt

	o, err := s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		_, err := s.apply(ctx, tx, chain, e)
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("record the %s of payment %s: %w", call, p.No, err)
	}
	return o, e.Signal, nil
}

func (s *Service) closeAtProvider(ctx context.Context, orderID int64, p order.Payment, by asker) (*order.Order, order.Signal, error) {
	o, answer, err := s.ask(ctx, orderID, p, order.FromClose, by)
	if err != nil || answer != order.SaysUnknown {
		return o, answer, err
	}
	// The buyer may have paid between our query and our close.
	return s.ask(ctx, orderID, p, order.FromQuery, by)
}
