package order

import (
	"slices"

	"paydesk/internal/money"
)

// Stake is the money that an open case still stands for. It is false once the case's cause has gone.
func (o *Order) Stake(c Case) (money.Amount, bool) {
	switch c.Kind {
	case CasePaidTwice:
		return o.Sum(o.Extra()), o.Extra() > 0
	case CasePaidAfterCancel:
		return o.Sum(o.Extra()), o.State == Review
	case CaseMismatch:
		if wrong := o.total(o.heldOfWrongAmount); wrong > 0 {
			return o.Sum(wrong), true
		}
		// A payment of the wrong amount that has all gone back leaves nothing to own.
		p := o.Payment(c.PaymentNo)
		return c.Amount, p == nil || p.Amount == o.Minor || p.No == o.PaidBy
	case CasePlanChanged:
		return o.Sum(o.Held()), o.Held() > 0
	case CaseRefundedOutside:
		return o.Sum(o.total(o.Outside)), true
	case CaseRefundUnknown:
		return c.Amount, o.RefundIn(RefundUnknown) != nil
	case CaseRefundFailed:
		promised := o.total(o.stillPromised)
		return o.Sum(promised), promised > 0
	default:
		return c.Amount, true
	}
}

func (o *Order) heldOfWrongAmount(p *Payment) int64 {
	if p.Amount == o.Minor || p.No == o.PaidBy {
		return 0
	}
	return o.held(p)
}

// stillPromised is what failed refunds of a payment were to return, and later ones have not.
func (o *Order) stillPromised(p *Payment) (promised int64) {
	for _, r := range o.Refunds {
		switch {
		case r.PaymentNo != p.No:
		case r.State == RefundFailed:
			promised = max(promised, r.Amount)
		default:
			promised = max(0, promised-r.Amount)
		}
	}
	return min(promised, o.Refundable(p))
}

var reviewCases = map[Reason]CaseKind{
	Overdue: CaseOverdue, PaidLate: CaseOverdue, Mismatched: CaseMismatch, PaidAfterCancel: CasePaidAfterCancel, ChainPaid: CasePaidTwice,
}

// ReviewEndsWith reports whether dismissing a case ends the order's review: it is the case that the review
// is about, or nothing else would be left to end it.
func (o *Order) ReviewEndsWith(kind CaseKind) bool {
	another := slices.ContainsFunc(o.Cases, func(c Case) bool { return c.Kind != kind && c.HoldsMoney() })
	return o.State == Review && (reviewCases[o.Reason] == kind || (!another && o.DueAt().IsZero()))
}

// Unconfirmed reports whether only a notice says that the payment is paid, and a query could still deliver the order.
func (o *Order) Unconfirmed(p *Payment) bool {
	return p.State == PaymentSucceeded && p.Amount == o.Minor && !o.Refunding() && (o.Reason == PaidLate || o.Reason == Mismatched)
}
