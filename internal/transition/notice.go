package transition

import (
	"cmp"
	"context"
	"fmt"

	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// Notice verifies and stores a provider's callback. It may be acknowledged only if the error is nil.
// A notice that cannot be verified is an Invalid fault.
func (s *Service) Notice(ctx context.Context, from provider.Provider, body []byte) (outcome order.Outcome, err error) {
	e, err := from.ReadNotice(body)
	if err != nil {
		return order.Refused, fault.New(fault.Invalid, "notice", err.Error())
	}
	e.Source = order.FromNotice
	err = s.db.InTx(ctx, func(tx *postgres.Tx) error {
		chain, err := orderdb.LockByPayment(ctx, tx, e.PaymentNo)
		if fault.Is(err, fault.NotFound) {
			outcome = order.Held
			keepUnmatched(tx, e)
			return nil
		}
		if err == nil {
			outcome, err = s.apply(ctx, tx, chain, e)
		}
		return err
	})
	if err != nil {
		return order.Refused, fmt.Errorf("store the notice of payment %s: %w", e.PaymentNo, err)
	}
	return outcome, nil
}

func keepUnmatched(tx *postgres.Tx, e order.Evidence) {
	orderdb.Append(tx, 0, eventFor(e, order.Decision{Event: order.NoticeUnmatched}))
	stake := e.Amount
	if e.Signal != order.SaysPaid {
		stake.Minor = 0
	}
	cases.OpenUnmatched(tx, order.Case{
		Kind: order.CaseUnmatched, Provider: e.Provider, TradeNo: cmp.Or(e.TradeNo, e.PaymentNo), PaymentNo: e.PaymentNo, Amount: stake,
	})
}
