package transition

import (
	"cmp"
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
			if err := s.pushRefund(ctx, orderID, r.No, asker{}); err != nil {
				return err
			}
		}
	}
	for _, p := range o.Payments {
		if !p.Due(s.db.Now()) {
			continue
		}
		queried = true
		if err := s.watch(ctx, orderID, p.No); err != nil {
			return err
		}
	}
	if queried {
		return nil
	}
	_, err = s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		outcome, err := s.apply(ctx, tx, chain, order.Evidence{Signal: order.Expire, Source: order.FromTimer})
		if outcome == order.Refused {
			saveOrder(tx, chain.Order) // Nothing more is due: give the lease back.
		}
		return err
	})
	return err
}

// watch starts a payment that is queued, and otherwise queries it, and closes it if the order no longer wants it.
// Of the workers that try at once, one gets the claim.
func (s *Service) watch(ctx context.Context, orderID int64, paymentNo string) error {
	var p order.Payment
	var source order.Source
	o, err := s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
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
	after, answer, err := s.ask(ctx, o, p, source, asker{})
	if err == nil && stoppable(answer) && after.Payment(p.No).Live() && !after.WantsMoney(s.db.Now()) {
		_, _, err = s.closeAtProvider(ctx, after, *after.Payment(p.No), asker{})
	}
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
			if err := s.pushRefund(ctx, o.ID, r.No, asker{actor: actor}); err != nil {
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

// asker is who a call to the provider is for. The zero value is the timer.
type asker struct {
	actor                string
	cancelling, settling bool
}

// call makes the call that source names, about a payment or about one of its refunds.
func (s *Service) call(ctx context.Context, o *order.Order, p *order.Payment, r *order.Refund, source order.Source, by asker) (e order.Evidence) {
	askedAt := s.db.Now()
	bound := s.boundProvider(p)
	switch starter, starts := bound.(provider.Starter); {
	case bound == nil:
		e = order.Evidence{Signal: order.SaysUnknown, PaymentNo: p.No, Problem: "this server is not set up for the payment's merchant account"}
	case source == order.FromStart && starts:
		e = starter.Start(ctx, o, p, s.links(o, p))
	case source == order.FromClose:
		e = bound.Close(ctx, p)
	case source == order.FromRefund:
		e = bound.Refund(ctx, p, r)
	case source == order.FromRefundQuery:
		e = bound.QueryRefund(ctx, p, r)
	default:
		e = bound.Query(ctx, p)
	}
	e.Source, e.Actor, e.AskedAt, e.Cancelling, e.Settling = source, by.actor, askedAt, by.cancelling, by.settling
	if e.Reference = cmp.Or(e.Reference, p.Reference); r != nil {
		e.RefundNo = r.No
	}
	return e
}

// ask makes one call about a payment, a start, a query or a close, and applies the answer.
func (s *Service) ask(ctx context.Context, o *order.Order, p order.Payment, source order.Source, by asker) (*order.Order, order.Signal, error) {
	after, e, err := s.answered(ctx, o.ID, s.call(ctx, o, &p, nil, source, by))
	return after, e.Signal, err
}

func (s *Service) askOfRefund(ctx context.Context, o *order.Order, r *order.Refund, source order.Source, by asker) (*order.Order, order.Evidence, error) {
	return s.answered(ctx, o.ID, s.call(ctx, o, o.Payment(r.PaymentNo), r, source, by))
}

func (s *Service) answered(ctx context.Context, orderID int64, e order.Evidence) (*order.Order, order.Evidence, error) {
	o, err := s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		_, err := s.apply(ctx, tx, chain, e)
		return err
	})
	if err != nil {
		return nil, e, fmt.Errorf("record the %s of payment %s: %w", e.Source, e.PaymentNo, err)
	}
	return o, e, nil
}

func (s *Service) closeAtProvider(ctx context.Context, o *order.Order, p order.Payment, by asker) (*order.Order, order.Signal, error) {
	after, answer, err := s.ask(ctx, o, p, order.FromClose, by)
	if err != nil || answer != order.SaysUnknown {
		return after, answer, err
	}
	// The buyer may have paid between our query and our close.
	return s.ask(ctx, o, p, order.FromQuery, by)
}
