package action

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/fulfillment"
	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

var refund = &definition{
	name: "refund", ask: authz.Request, rule: always, needsReason: true,
	blocked: func(s subject) string {
		if payments := s.RefundablePayments(); len(payments) == 0 || slices.ContainsFunc(payments, s.Unconfirmed) {
			return "nothing_refundable"
		}
		return when(s.RefundablePayments()[0].Unreachable(), "unreachable")
	},
	fields: func(l i18n.Locale, s subject) []Field {
		payments := s.RefundablePayments()
		fields := append(paymentField(l, s), Field{Name: "amount", Default: s.Sum(s.Refundable(payments[0])).Decimal()})
		if slices.ContainsFunc(payments, func(p *order.Payment) bool { return p.No == s.PaidBy }) && s.Credits+int64(s.MembershipDays) > 0 {
			entitlement := choice(l, "entitlement", "take_back", "keep")
			if payments[0].No != s.PaidBy {
				slices.Reverse(entitlement.Options)
			}
			fields = append(fields, entitlement)
		}
		return fields
	},
	parse: func(s subject, in Input) (p Params, err error) {
		payment, err := chosenPayment(s, in)
		if err != nil {
			return p, err
		}
		p.PaymentNo = payment.No
		amount, err := money.ParseTyped(in.Form.Get("amount"), s.Currency)
		if err != nil || amount.Minor == 0 {
			return p, fault.Field("amount", "amount", postgres.Excerpt(in.Form.Get("amount"), 40), s.Sum(1990).Decimal())
		}
		if left := s.Refundable(payment); amount.Minor > left {
			return p, fault.Field("amount", "over_refund", s.Sum(left).String())
		}
		entitlement, err := in.choice("entitlement", "take_back", "keep")
		if p.Money, p.Keep = amount, entitlement == "keep" || payment.No != s.PaidBy; !p.Keep {
			p.TakeCredits, p.TakeDays = s.takeable(s.share(payment, payment.Amount-s.Refundable(payment), amount.Minor))
		}
		return p, err
	},
	effects: refundEffects,
	// Another refund voids this one only if too little is left for it.
	restsOn: func(s subject) Facts { return Facts{Paid: s.State == order.Paid, Owed: fmt.Sprint(s.Owed())} },
	objects: func(s subject, r *Request) string {
		if r.Params.Money.Minor > s.Refundable(s.Payment(r.Params.PaymentNo)) {
			return "over_refund"
		}
		return s.tooFewCredits(r.Params)
	},
	run: func(_ context.Context, s *Service, _ subject, r *Request) (commit, error) {
		return s.startRefund(r), nil
	},
}

func (s *Service) startRefund(r *Request) commit {
	return func(tx *postgres.Tx, chain order.Chain) (result, error) {
		if err := fulfillment.Idle(chain.Order, tx.Now); err != nil {
			return result{}, err
		}
		p := r.Params
		return result{key: "refund_started"}, s.transitions.StartRefund(tx, chain, order.Refund{
			PaymentNo: p.PaymentNo, RequestID: r.ID, Amount: p.Money.Minor, Credits: p.TakeCredits, Days: p.TakeDays,
		}, r.Requester)
	}
}

// paymentField offers a choice only if there is one.
func paymentField(l i18n.Locale, s subject) []Field {
	field := Field{Name: "payment"}
	for _, p := range s.RefundablePayments() {
		role := l.T("payment_option.extra")
		if p.No == s.PaidBy {
			role = l.T("payment_option.bought")
		}
		field.Options = append(field.Options, Option{Value: p.No, Label: p.No + " · " + s.Sum(s.Refundable(p)).String() + " · " + role})
	}
	if len(field.Options) < 2 {
		return nil
	}
	return []Field{field}
}

func chosenPayment(s subject, in Input) (*order.Payment, error) {
	var numbers []string
	for _, p := range s.RefundablePayments() {
		numbers = append(numbers, p.No)
	}
	if numbers == nil {
		return nil, fault.New(fault.Conflict, "result.nothing_refundable")
	}
	no, err := in.choice("payment", numbers...)
	return s.Payment(no), err
}

// share is the delivered credits and days that a refund stands for.
func (s subject) share(p *order.Payment, earlier, amount int64) (credits int64, days int) {
	if d := s.Delivery(order.Credits); d != nil && d.State == order.Delivered {
		credits = order.Share(s.Credits, p, earlier, amount)
	}
	if d := s.Delivery(order.Membership); d != nil && d.State == order.Delivered {
		days = int(order.Share(int64(s.MembershipDays), p, earlier, amount))
	}
	return credits, days
}

// takeable cuts a share down to what the user has left, and never takes more from an order than it gave.
func (s subject) takeable(credits int64, days int) (int64, int) {
	if s.Order == nil {
		return 0, 0
	}
	until := s.standing.MemberUntil
	if own := s.PaidAt.AddDate(0, 0, s.MembershipDays); s.SubscriptionNo != "" && own.Before(until) {
		until = own // The days after that were bought by another charge.
	}
	daysLeft := max(0, int(math.Ceil(until.Sub(s.now).Hours()/24)))
	return min(credits, s.standing.Credits, s.Credits-s.standing.TakenCredits), min(days, daysLeft, s.MembershipDays-s.standing.TakenDays)
}

func (s subject) tooFewCredits(p Params) string {
	if s.standing.Credits < p.TakeCredits {
		return "credits_spent"
	}
	return ""
}

func refundEffects(l i18n.Locale, s subject, p Params) (effects []string) {
	payment := cmp.Or(s.Payment(p.PaymentNo), s.RefundablePayments()[0])
	left := s.Refundable(payment)
	effects = append(effects, l.T("effect.refund_figures", s.Sum(payment.Amount).String(), s.Sum(s.Returned(payment)).String(),
		s.Sum(s.Returning(payment)).String(), s.Sum(left).String()))
	if p.Money.Minor == 0 {
		return effects
	}
	if payment.Name == order.ByProof {
		return append(effects, l.T("effect.no_refund_api", p.Money.String()))
	}
	if effects = append(effects, l.T("effect.refund", p.Money.String(), payment.No)); s.SubscriptionNo != "" {
		effects = append(effects, l.T("effect.subscription_goes_on", s.SubscriptionNo))
	}
	if given := s.standing; given.GrantedCredits+int64(given.GrantedDays) > 0 {
		effects = append(effects, l.T("effect.compensation_stays", l.Value(given.GrantedCredits, given.GrantedDays)))
	}
	whole := p.Money.Minor == left
	switch {
	case s.State != order.Paid && p.Money.Minor == s.Held():
		return append(effects, l.T("effect.refund_closes"))
	case s.State != order.Paid:
		return effects
	case payment.No != s.PaidBy:
		return append(effects, l.T("effect.extra_kept"))
	}
	credits, days := s.share(payment, payment.Amount-left, p.Money.Minor)
	effects = append(effects, takeBackEffects(l, s, p, credits, days)...)
	for _, kind := range s.Owed() {
		effects = append(effects, owedEffect(l, s, kind, whole))
	}
	return effects
}

// takeBackEffects compares what is taken with the share that the money stood for.
func takeBackEffects(l i18n.Locale, s subject, p Params, credits int64, days int) (effects []string) {
	if d := s.Delivery(order.Webhook); d != nil && d.State == order.Delivered {
		effects = append(effects, l.T("effect.goods_stay"))
	}
	if p.Keep && credits+int64(days) > 0 {
		return append(effects, l.T("effect.keeps"))
	}
	if p.TakeCredits > 0 {
		effects = append(effects, l.T("effect.take_credits", p.TakeCredits, s.standing.Credits, s.standing.Credits-p.TakeCredits))
	}
	if p.TakeCredits < credits {
		effects = append(effects, l.T("effect.credits_spent", credits-p.TakeCredits, credits))
	}
	if p.TakeDays > 0 {
		effects = append(effects, l.T("effect.take_days", p.TakeDays, l.Moment(s.standing.MemberUntil.AddDate(0, 0, -p.TakeDays))))
	}
	if p.TakeDays < days {
		effects = append(effects, l.T("effect.days_used", days-p.TakeDays, days))
	}
	return effects
}

func owedEffect(l i18n.Locale, s subject, kind order.DeliveryKind, cancelled bool) string {
	if cancelled {
		return l.T("effect.cancel_owed", l.Entitlement(s.Product, kind))
	}
	return l.T("effect.still_owed", l.Entitlement(s.Product, kind))
}
