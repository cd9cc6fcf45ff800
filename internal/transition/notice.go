package transition

import (
	"cmp"
	"context"
	"errors"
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
		why, _ := errors.AsType[provider.Rejection](err)
		return order.Refused, cmp.Or(s.rejections.Record(ctx, from.Name(), why), error(fault.New(fault.Invalid, "rejection."+why.Reason)))
	}
	e.Source = order.FromNotice
	err = s.db.InTx(ctx, func(tx *postgres.Tx) error {
		chain, err := orderdb.LockByPayment(ctx, tx, e.PaymentNo)
		if fault.Is(err, fault.NotFound) {
			outcome = order.Held
			return keepUnmatched(ctx, tx, e)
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

func keepUnmatched(ctx context.Context, tx *postgres.Tx, e order.Evidence) error {
	orderdb.Append(tx, 0, eventFor(&order.Order{}, e, order.Decision{Event: order.NoticeUnmatched}))
	stake := e.Amount
	if e.Signal != order.SaysPaid && e.Signal != order.SaysRefunded {
		stake.Minor = 0
	}
	return cases.OpenUnmatched(ctx, tx, order.Case{
		Kind: order.CaseUnmatched, Provider: e.Provider, Account: e.Account, TradeNo: cmp.Or(e.TradeNo, e.PaymentNo), PaymentNo: e.PaymentNo,
		Amount: stake, Refunded: e.Refunded,
	})
}

func receipt(d order.Decision) order.Receipt {
	switch {
	case d.Event == order.NoticeUnmatched:
		return order.Unmatched
	case d.Mismatch != "":
		return order.Rejected
	case d.Outcome == order.Duplicate && d.Event != order.PaymentWaiting:
		return order.Repeated
	}
	return order.Accepted
}
