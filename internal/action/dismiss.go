package action

import (
	"cmp"
	"context"
	"fmt"

	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/fulfillment"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/transition"
)

// dismiss is the exit that every case with money has: two people say that it needs nothing more from Paydesk.
var dismiss = &definition{
	name: "dismiss", ask: authz.Request, rule: always, needsReason: true, onCase: true,
	blocked: undismissable,
	fields: func(l i18n.Locale, s subject) []Field {
		if credits, days := s.repaidShare(); credits+int64(days) > 0 {
			return []Field{choice(l, "entitlement", dismissalChoices(s)...)}
		}
		return nil
	},
	parse: func(s subject, in Input) (Params, error) {
		entitlement, err := in.choice("entitlement", dismissalChoices(s)...)
		p := Params{Money: s.inCase.Amount, Keep: entitlement == "keep"}
		if !p.Keep {
			p.TakeCredits, p.TakeDays = s.takeable(s.repaidShare())
		}
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) []string {
		effects := []string{l.T("effect.dismiss", p.Money.String())}
		switch s.inCase.Kind {
		case order.CaseRefundUnknown:
			return []string{l.T("effect.give_up_refund")}
		case order.CasePaidTwice, order.CasePaidAfterCancel:
			effects = append(effects, l.T("effect.buyers_money"))
		case order.CaseRefundedOutside, order.CaseRefundFailed:
			credits, days := s.repaidShare()
			effects = append(effects, takeBackEffects(l, s, p, credits, days)...)
		case order.CaseUndelivered:
			for _, owed := range s.Owed() {
				effects = append(effects, owedEffect(l, s, owed, true))
			}
		}
		if s.Order != nil && s.ReviewEndsWith(s.inCase.Kind) {
			effects = append(effects, l.T("effect.write_off", s.Sum(s.Held()).String()))
		}
		return effects
	},
	restsOn: attach.restsOn,
	objects: func(s subject, r *Request) string { return cmp.Or(undismissable(s), s.tooFewCredits(r.Params)) },
	run:     runDismiss,
}

func undismissable(s subject) string {
	switch {
	case s.inCase.Resolution != "":
		return "case_closed"
	case !s.inCase.HoldsMoney():
		return "holds_no_money"
	case s.Order != nil && s.Refunding() && s.inCase.Kind != order.CaseRefundUnknown:
		return "refund_under_way"
	}
	return ""
}

// dismissalChoices take back by default only where the money is known to have gone.
func dismissalChoices(s subject) []string {
	if s.inCase.Kind == order.CaseRefundedOutside {
		return []string{"take_back", "keep"}
	}
	return []string{"keep", "take_back"}
}

// repaidShare is what money that went back past Paydesk had bought, less what earlier cases took back for it.
func (s subject) repaidShare() (credits int64, days int) {
	if s.Order == nil || s.PaidBy == "" {
		return 0, 0
	}
	bought := s.Payment(s.PaidBy)
	if s.inCase.Kind == order.CaseRefundFailed && s.inCase.PaymentNo == s.PaidBy {
		return s.share(bought, s.Returned(bought), s.inCase.Minor)
	}
	if s.inCase.Kind != order.CaseRefundedOutside {
		return 0, 0
	}
	credits, days = s.share(bought, s.Returned(bought)-s.Outside(bought), s.Outside(bought))
	credits, days = credits-s.standing.TakenCredits, days-s.standing.TakenDays
	for _, r := range s.Refunds {
		if r.State != order.RefundFailed {
			credits, days = credits+r.Credits, days+r.Days
		}
	}
	return max(0, credits), max(0, days)
}

func runDismiss(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
	c := *about.inCase
	// A refund may be given up only once the provider says that it has none.
	var missing []order.Evidence
	for i := 0; c.Kind == order.CaseRefundUnknown && i < len(about.Refunds); i++ {
		if about.Refunds[i].State != order.RefundUnknown {
			continue
		}
		found, err := s.transitions.FindRefund(ctx, about.Order, &about.Refunds[i], r.Requester)
		switch {
		case err != nil:
			return nil, err
		case found.Signal == order.SaysUnknown:
			return nil, transition.ErrNoAnswer
		case found.Signal == order.SaysNotFound:
			missing = append(missing, found)
		}
	}
	return func(tx *postgres.Tx, chain order.Chain) (result, error) {
		o, done := chain.Order, result{key: "dismissed"}
		cases.Close(tx, o, c, order.Dismissed, r.Requester, "")
		if o == nil {
			return done, nil
		}
		transition.TakeBack(tx, o, fmt.Sprintf("request_%d", r.ID), r.Params.TakeCredits, r.Params.TakeDays)
		if c.Kind == order.CaseUndelivered {
			if err := fulfillment.Idle(o, tx.Now); err != nil {
				return done, err
			}
			fulfillment.Cancel(tx, o, r.Requester)
		}
		for _, notFound := range missing {
			if err := s.transitions.GiveUpRefund(tx, chain, notFound); err != nil {
				return done, err
			}
		}
		if !o.ReviewEndsWith(c.Kind) || o.Refunding() {
			return done, nil
		}
		return done, s.transitions.WriteOff(tx, chain, r.Requester)
	}, nil
}
