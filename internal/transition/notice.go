package transition

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"

	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// Callback is a provider's call to us. PaymentNo and Key are set if it came to the address of one payment.
type Callback struct {
	Body           []byte
	PaymentNo, Key string
}

// Notice verifies and stores a provider's callback. It may be acknowledged only if the error is nil.
// A notice that cannot be verified is an Invalid fault.
func (s *Service) Notice(ctx context.Context, from provider.Provider, c Callback) (outcome order.Outcome, err error) {
	e, err := from.ReadNotice(c.Body)
	if err == nil && e.Signal == order.Hint {
		e.PaymentNo, err = c.PaymentNo, s.checkAddress(ctx, c, e)
	}
	if err != nil {
		return order.Refused, s.Reject(ctx, from, err)
	}
	e.Source = order.FromNotice
	return s.weighAlone(ctx, e)
}

// Reject keeps a Rejection for the inbox, and gives its Invalid fault. It gives any other error back.
func (s *Service) Reject(ctx context.Context, from provider.Provider, err error) error {
	if why, rejected := errors.AsType[provider.Rejection](err); rejected {
		return cmp.Or(s.rejections.Record(ctx, from.Name(), why), error(fault.New(fault.Invalid, "rejection."+why.Reason)))
	}
	return err
}

func (s *Service) weighAlone(ctx context.Context, e order.Evidence) (outcome order.Outcome, err error) {
	err = s.db.InTx(ctx, func(tx *postgres.Tx) error {
		_, outcome, err = s.Weigh(ctx, tx, e)
		return err
	})
	if err != nil {
		return order.Refused, fmt.Errorf("store the %s of payment %s: %w", e.Source, e.PaymentNo, err)
	}
	return outcome, nil
}

// Weigh applies evidence to the payment that it names, and gives that payment's locked order. If there is no such
// payment, the evidence is kept in a case, and the order is nil.
func (s *Service) Weigh(ctx context.Context, tx *postgres.Tx, e order.Evidence) (*order.Order, order.Outcome, error) {
	chain, err := orderdb.LockByPayment(ctx, tx, e.PaymentNo)
	if fault.Is(err, fault.NotFound) && e.TradeNo != "" {
		// A payment that the provider began goes by its trade number.
		cases.LockTrade(tx, e.TradeNo)
		if chain, err = orderdb.LockByPayment(ctx, tx, e.TradeNo); err == nil {
			e.PaymentNo = e.TradeNo
		}
	}
	if fault.Is(err, fault.NotFound) {
		return nil, order.Held, keepUnmatched(ctx, tx, e)
	}
	if err != nil {
		return nil, order.Refused, err
	}
	return chain.Order, s.apply(tx, chain, e), nil
}

// checkAddress rejects a hint unless it came to the address that its provider was given. Nothing in its body is used.
func (s *Service) checkAddress(ctx context.Context, c Callback, hint order.Evidence) error {
	o, err := orderdb.ByPayment(ctx, s.db, c.PaymentNo)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	if err != nil || o.Payment(c.PaymentNo).Provider != hint.Provider || subtle.ConstantTimeCompare([]byte(c.Key), []byte(hintKey(o, c.PaymentNo))) != 1 {
		return provider.Rejection{Reason: provider.WrongAddress, PaymentNo: provider.Clean(c.PaymentNo), Digest: hint.Digest}
	}
	return nil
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
