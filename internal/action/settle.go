package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// The ways to settle a review.
const (
	byDelivering = "deliver"
	byRefunding  = "refund"
	asUnpaid     = "unpaid"
)

var settle = &definition{
	name: "settle", ask: authz.Request, rule: always, needsReason: true,
	blocked: func(s subject) string {
		switch {
		case s.State != order.Review:
			return "not_in_review"
		case s.Refunding():
			return "refund_under_way"
		}
		return ""
	},
	fields: func(l i18n.Locale, s subject) []Field {
		return append([]Field{choice(l, "outcome", outcomes(s)...)}, paymentField(l, s)...)
	},
	parse: func(s subject, in Input) (p Params, err error) {
		if in.Form.Get("outcome") == "" {
			return p, fault.Field("outcome", "required")
		}
		if p.Outcome, err = in.choice("outcome", outcomes(s)...); err != nil || p.Outcome == asUnpaid {
			return p, err
		}
		payment, err := chosenPayment(s, in)
		if err == nil {
			p.PaymentNo, p.Money, p.Keep = payment.No, s.Sum(s.Refundable(payment)), true
		}
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) []string {
		if p.Outcome == asUnpaid || p.PaymentNo == "" {
			return []string{l.T("effect.settle_unpaid_query"), l.T("effect.settle_unpaid")}
		}
		effects := []string{l.T("effect.settle_query")}
		if p.Outcome == byRefunding {
			return append(effects, refundEffects(l, s, p)...)
		}
		if p.Money != s.Amount {
			effects = append(effects, l.T("effect.other_amount", p.Money.String(), s.Amount.String()))
		}
		if s.Reason == order.ChainPaid {
			effects = append(effects, l.T("effect.second_delivery"))
		}
		for _, kind := range s.Kinds() {
			effects = append(effects, l.T("effect.deliver", l.Entitlement(s.Product, kind), s.UserID))
		}
		return effects
	},
	restsOn: subject.moneyFacts,
	// The fresh query may itself take an unpaid order out of review, which is no reason not to close it.
	objects: func(s subject, r *Request) string {
		switch {
		case s.State == order.Paid:
			return "order_paid"
		case s.State != order.Review && r.Params.Outcome != asUnpaid:
			return "not_in_review"
		}
		return ""
	},
	run: runSettle,
}

// outcomes lists the ways that fit the order, the likeliest first.
func outcomes(s subject) []string {
	switch {
	case len(s.RefundablePayments()) == 0:
		return []string{asUnpaid}
	case s.Reason == order.ChainPaid || s.Reason == order.Mismatched:
		return []string{byRefunding, byDelivering, asUnpaid}
	}
	return []string{byDelivering, byRefunding, asUnpaid}
}

func runSettle(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
	if r.Params.Outcome == asUnpaid {
		clearance, err := s.transitions.ClearOfMoney(ctx, about.Order, r.Requester)
		if fault.Is(err, fault.Conflict) {
			return ends("provider_says_paid", true), nil
		}
		return func(tx *postgres.Tx, chain order.Chain) (result, error) {
			return result{key: "closed"}, s.transitions.ConfirmUnpaid(tx, chain, clearance, r.Requester)
		}, err
	}
	paid, err := s.transitions.Confirm(ctx, about.Order, r.Params.PaymentNo, r.Requester)
	switch {
	case !paid:
		return ends("provider_denies", true), err
	case r.Params.Outcome == byRefunding:
		return s.startRefund(r), nil
	}
	return func(tx *postgres.Tx, chain order.Chain) (result, error) {
		return result{key: "released"}, s.transitions.Release(tx, chain, r.Params.PaymentNo, r.Requester)
	}, nil
}
