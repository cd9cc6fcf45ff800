package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/transition"
)

var attach = &definition{
	name: "attach", ask: authz.Request, rule: always, needsReason: true, onCase: true, namesOrder: true,
	blocked: func(s subject) string {
		switch c := s.inCase; {
		case c.Resolution != "":
			return "case_closed"
		case c.Kind != order.CaseUnmatched || !c.HoldsMoney():
			return "no_stray_money"
		}
		return ""
	},
	fields: func(i18n.Locale, subject) []Field { return []Field{{Name: "order_no"}} },
	parse: func(s subject, _ Input) (p Params, err error) {
		p = Params{PaymentNo: s.inCase.PaymentNo, Money: s.inCase.Amount}
		p.Money.Minor += s.inCase.Refunded
		switch {
		case s.Order == nil:
			err = fault.Field("order_no", "no_order")
		case s.Currency != p.Money.Currency:
			err = fault.Field("order_no", "other_currency", s.Currency, p.Money.Currency)
		}
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) []string {
		effects := []string{l.T("effect.settle_query")}
		if s.Order == nil {
			return effects
		}
		effects = append(effects, l.T("effect.attach", p.Money.String(), s.No, s.UserID))
		if refunded := s.inCase.Refunded; refunded > 0 {
			effects = append(effects, l.T("effect.attach_refunded", s.Sum(refunded).String()))
		}
		switch {
		case p.Money != s.Amount:
			return append(effects, l.T("effect.other_amount", p.Money.String(), s.Amount.String()), l.T("effect.attach_held"))
		case s.Held() > 0 || (!s.Closable() && s.Reason != order.Expired):
			return append(effects, l.T("effect.attach_held"))
		}
		for _, kind := range s.Kinds() {
			effects = append(effects, l.T("effect.deliver", l.Entitlement(s.Product, kind), s.UserID))
		}
		return effects
	},
	restsOn: func(s subject) (facts Facts) {
		if s.Order != nil {
			facts = s.moneyFacts()
		}
		facts.Stake = s.inCase.Minor
		return facts
	},
	run: func(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
		if !s.transitions.Reaches(about.inCase) {
			return ends("other_account", true), nil
		}
		found := s.transitions.FindStray(ctx, about.inCase, r.Requester)
		switch {
		case found.Signal == order.SaysUnknown:
			return nil, transition.ErrNoAnswer
		case found.Signal != order.SaysPaid || found.Amount != r.Params.Money:
			return ends("provider_denies", true), nil
		}
		return func(tx *postgres.Tx, chain order.Chain) (result, error) {
			return result{key: "attached"}, s.transitions.Attach(tx, chain, about.inCase, found)
		}, nil
	},
}
