package action

import (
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
	name: "dismiss", ask: authz.Request, needsReason: true, onCase: true,
	blocked: func(s subject) string {
		switch {
		case s.inCase.Resolution != "":
			return "case_closed"
		case !s.inCase.HoldsMoney():
			return "holds_no_money"
		}
		return ""
	},
	fields: func(l i18n.Locale, s subject) []Field {
		if credits, days := s.outsideShare(); credits+int64(days) > 0 {
			return []Field{choice(l, "entitlement", "take_back", "keep")}
		}
		return nil
	},
	parse: func(s subject, in Input) (Params, error) {
		entitlement, err := in.choice("entitlement", "take_back", "keep")
		p := Params{Money: s.inCase.Amount, Keep: entitlement == "keep"}
		if !p.Keep {
			p.TakeCredits, p.TakeDays = s.takeable(s.outsideShare())
		}
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) []string {
		effects := []string{l.T("effect.dismiss", p.Money.String())}
		switch kind := s.inCase.Kind; {
		case kind == order.CaseRefundUnknown:
			effects = append(effects, l.T("effect.give_up_refund"))
		case kind == order.CaseRefundedOutside:
			credits, days := s.outsideShare()
			effects = append(effects, takeBackEffects(l, s, p, credits, days)...)
		case kind == order.CaseUndelivered:
			for _, owed := range s.Owed() {
				effects = append(effects, owedEffect(l, s, owed, true))
			}
		case s.Order != nil && s.State == order.Review:
			effects = append(effects, l.T("effect.write_off"))
		}
		return effects
	},
	restsOn: attach.restsOn,
	objects: func(s subject, r *Request) string {
		if s.inCase.Resolution != "" {
			return "case_closed"
		}
		return s.tooFewCredits(r.Params)
	},
	run: runDismiss,
}

// outsideShare is what the money refunded outside Paydesk had bought, less what earlier cases took back for it.
func (s subject) outsideShare() (credits int64, days int) {
	if s.inCase.Kind != order.CaseRefundedOutside || s.PaidBy == "" {
		return 0, 0
	}
	bought := s.Payment(s.PaidBy)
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
			return nil, errNoAnswer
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
			if err := s.transitions.GiveUpRefund(ctx, tx, chain, notFound); err != nil {
				return done, err
			}
		}
		return done, s.transitions.WriteOffIfUnowned(ctx, tx, chain, r.Requester)
	}, nil
}
