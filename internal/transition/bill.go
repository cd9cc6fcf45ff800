package transition

import (
	"cmp"
	"context"
	"io"

	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// Billed is a payment or refund on which a bill and our records differ. Its amount is the bill's, which is 0 if it is not listed.
type Billed struct {
	provider.BillRow
	Provider string `json:"provider"`
	Ours     int64  `json:"ours"`
	// Foreign is the sum of the payment's refunds that any bill has listed, and that are not ours.
	Foreign int64 `json:"foreign"`
	// Counted is set if such a refund is known to be in the running total that we have.
	Counted bool `json:"counted"`
}

// Finding is what became of a difference. The names are stored.
type Finding string

// The findings.
const (
	Repaired Finding = "repaired"
	InCase   Finding = "case"
	// Known: our records had it by then, or an earlier bill had raised it.
	Known Finding = "known"
)

// The bill proves nothing by itself, so every change comes from the answer to a query.
var forBill = asker{actor: "reconciliation"}

// Reconcile asks the provider about a difference and applies the answer. What still differs then becomes a case.
// With no definite answer it gives ErrNoAnswer, unless this is the last try.
func (s *Service) Reconcile(ctx context.Context, b Billed, lastTry bool) (Finding, error) {
	o, err := orderdb.ByPayment(ctx, s.db, b.PaymentNo)
	if fault.Is(err, fault.NotFound) {
		return InCase, s.keepStray(ctx, b, lastTry)
	}
	if err != nil {
		return "", err
	}
	if b.agrees(o, true) {
		return Known, nil
	}
	p := o.Payment(b.PaymentNo)
	e := s.askOfBilled(ctx, o, p, &b)
	o, _, err = s.answered(ctx, o.ID, e)
	switch {
	case err != nil:
		return "", err
	case b.agrees(o, p.State == order.PaymentSucceeded) && o.Case(order.CaseMismatch) == nil:
		if b.Refund && o.Refund(b.RefundNo) == nil {
			return InCase, nil // Recording it has opened the case for what the money had bought.
		}
		return Repaired, nil
	case e.Signal == order.SaysUnknown && !lastTry && s.boundProvider(p) != nil:
		return "", ErrNoAnswer
	}
	_, err = s.locked(ctx, o.ID, func(tx *postgres.Tx, chain order.Chain) error {
		if o := chain.Order; b.Refund || o.Case(order.CaseMismatch) == nil {
			stake := o.Sum(max(b.Minor-b.Ours, b.Ours-b.Minor))
			cases.Open(tx, o, order.Case{Kind: order.CaseBillDiffers, Provider: b.Provider, PaymentNo: b.PaymentNo, TradeNo: b.TradeNo, Amount: stake}, "")
		}
		return nil
	})
	return InCase, err
}

// agrees reports whether the order now holds what the bill lists. A payment that had succeeded already must be the same trade.
func (b Billed) agrees(o *order.Order, sameTrade bool) bool {
	p, r := o.Payment(b.PaymentNo), o.Refund(b.RefundNo)
	switch {
	case p.Provider != b.Provider:
		return false
	case !b.Refund:
		return p.State == order.PaymentSucceeded && p.Amount == b.Minor && (!sameTrade || cmp.Or(p.TradeNo, b.TradeNo) == b.TradeNo)
	case r != nil:
		return r.State == order.RefundSucceeded && r.Amount == b.Minor
	}
	// If we have more than the bills list, and not this very refund, the excess may be another one.
	return o.Outside(p) == b.Foreign || (o.Outside(p) > b.Foreign && (b.Counted || o.Returned(p) >= p.Amount))
}

func (s *Service) askOfBilled(ctx context.Context, o *order.Order, p *order.Payment, b *Billed) order.Evidence {
	if !b.Refund {
		return s.call(ctx, o, p, nil, order.FromQuery, forBill)
	}
	if r := o.Refund(b.RefundNo); r != nil {
		return s.call(ctx, o, p, r, order.FromRefundQuery, forBill)
	}
	// Someone else's refund is looked up under its own number, and is then a rise in the payment's running total.
	e := s.call(ctx, o, p, &order.Refund{No: b.RefundNo, PaymentNo: p.No, Amount: b.Minor}, order.FromRefundQuery, forBill)
	if e.Signal != order.SaysRefunded && e.Signal != order.SaysUnknown {
		// That this refund was not found says nothing of the payment, but the payment's own answer may have the total.
		e = s.call(ctx, o, p, nil, order.FromQuery, forBill)
	}
	if b.Counted = e.Refunded > 0; !b.Counted && e.Signal == order.SaysRefunded {
		e.Refunded = o.Returned(p) - o.Outside(p) + b.Foreign
	}
	return e
}

// keepStray opens the case for money with no order, as its notice would have.
func (s *Service) keepStray(ctx context.Context, b Billed, lastTry bool) error {
	e := order.Evidence{Signal: order.SaysPaid, Source: order.FromBill, Provider: b.Provider, PaymentNo: b.PaymentNo, TradeNo: b.TradeNo, Amount: b.Amount, Refunded: b.Foreign}
	if b.Refund {
		e.Amount = money.Amount{Currency: b.Currency}
	}
	if bound := s.provider(b.Provider); bound != nil {
		e.Account = bound.Account()
		answer := s.FindStray(ctx, &order.Case{Provider: e.Provider, Account: e.Account, PaymentNo: e.PaymentNo}, forBill.actor)
		if answer.Signal == order.SaysUnknown && !lastTry {
			return ErrNoAnswer
		}
		e.Code, e.Digest, e.Amount.Minor = answer.Code, answer.Digest, cmp.Or(e.Amount.Minor, answer.Amount.Minor)
	}
	return s.db.InTx(ctx, func(tx *postgres.Tx) error { return keepUnmatched(ctx, tx, e) })
}

// FetchBill downloads a day's bill, as one call through the gate.
func (s *Service) FetchBill(ctx context.Context, from provider.BillFetcher, day string, to io.Writer) error {
	if err := s.gate.Enter(ctx, from.Name(), false); err != nil {
		return err
	}
	return from.FetchBill(ctx, day, to)
}
