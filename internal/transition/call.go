package transition

import (
	"cmp"
	"context"
	"fmt"

	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// asker is who a call to the provider is for. The zero value is the timer.
type asker struct {
	actor                string
	cancelling, settling bool
	// admitted is set if the call has been through the gate already.
	admitted bool
}

// call makes the call that source names, about a payment or about one of its refunds.
func (s *Service) call(ctx context.Context, o *order.Order, p *order.Payment, r *order.Refund, source order.Source, by asker) order.Evidence {
	e := order.Evidence{Signal: order.SaysUnknown, PaymentNo: p.No}
	bound := s.boundProvider(p)
	var err error
	if bound != nil && !by.admitted {
		// A refund that is claimed must not wait long.
		err = s.gate.Enter(ctx, p.Provider, source == order.FromRefund)
	}
	askedAt := s.db.Now()
	switch {
	case bound == nil:
		e.Problem = "this server is not set up for the payment's merchant account"
	case err != nil:
		e.Problem, e.Outage, e.HeldBack, e.Unsent = err.Error(), true, true, source == order.FromRefund
	default:
		// An adapter may say unsent or closed without calling, so those tell the breaker nothing.
		if e = s.send(ctx, bound, o, p, r, source); source != order.FromClose && e.Signal != order.SaysUnsent && !e.Unasked {
			e.Outage = s.gate.Report(ctx, p.Provider, e.PaymentNo, e.Signal != order.SaysUnknown || e.Reached)
		}
	}
	e.Source, e.Actor, e.AskedAt, e.Cancelling, e.Settling, e.Proof = source, by.actor, askedAt, by.cancelling, by.settling, p.Proof
	if unpaid := e.Signal == order.SaysNotFound || e.Signal == order.SaysWaiting; unpaid && !by.cancelling && !by.settling {
		paused, err := s.closingPaused(ctx, o)
		e.ClosingPaused = paused || err != nil
	}
	if e.Reference = cmp.Or(e.Reference, p.Reference); r != nil {
		e.RefundNo = r.No
	}
	return e
}

func (s *Service) send(ctx context.Context, to provider.Provider, o *order.Order, p *order.Payment, r *order.Refund, source order.Source) order.Evidence {
	switch starter, starts := to.(provider.Starter); {
	case source == order.FromStart && starts:
		return starter.Start(ctx, o, p, s.links(o, p))
	case source == order.FromClose:
		return to.Close(ctx, p)
	case source == order.FromRefund:
		return to.Refund(ctx, p, r)
	case source == order.FromRefundQuery:
		return to.QueryRefund(ctx, p, r)
	}
	return to.Query(ctx, p)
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
	if other := e.Other; other != nil {
		other.Source, other.Actor, other.AskedAt = e.Source, e.Actor, e.AskedAt
		if _, err := s.weighAlone(ctx, *other); err != nil {
			return nil, e, err
		}
	}
	o, err := s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		s.apply(tx, chain, e)
		return nil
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
