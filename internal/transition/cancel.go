package transition

import (
	"context"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// Clearance says that an order's live payment, if it has one, was just found unpaid.
type Clearance struct{ paymentNo string }

// Close cancels an order for the merchant. Closing a closed order changes nothing.
func (s *Service) Close(ctx context.Context, o *order.Order, actor string) (*order.Order, error) {
	clearance, err := s.Clear(ctx, o, actor)
	if err != nil {
		return nil, err
	}
	return s.locked(ctx, o.ID, func(tx *postgres.Tx, chain order.Chain) error {
		return s.Cancel(tx, chain, clearance, order.FromMerchant, actor)
	})
}

// Clear is the half of cancelling that talks to the provider: it queries the live payment, and closes
// it there if it is waiting. Without a definite answer it gives an Unavailable fault.
func (s *Service) Clear(ctx context.Context, o *order.Order, actor string) (Clearance, error) {
	live := o.LivePayment()
	if live == nil || !o.Closable() {
		return Clearance{}, nil
	}
	by := asker{actor: actor, cancelling: true}
	after, answer, err := s.ask(ctx, o, *live, order.FromQuery, by)
	if err == nil && stoppable(answer) {
		after, answer, err = s.closeAtProvider(ctx, after, *after.Payment(live.No), by)
	}
	if err == nil && answer != order.SaysNotFound && after.Payment(live.No).Live() && after.Closable() {
		err = ErrNoAnswer
	}
	return Clearance{paymentNo: live.No}, err
}

// Cancel is the half that closes the locked order. It gives a Conflict fault if that is no longer possible.
func (s *Service) Cancel(tx *postgres.Tx, chain order.Chain, c Clearance, source order.Source, actor string) error {
	outcome := s.apply(tx, chain, order.Evidence{Signal: order.Cancel, Source: source, Actor: actor, PaymentNo: c.paymentNo})
	switch {
	case outcome != order.Refused:
		return nil
	case chain.Order.Open():
		return fault.New(fault.Conflict, "payment_started")
	}
	return notPayable(chain.Order)
}
