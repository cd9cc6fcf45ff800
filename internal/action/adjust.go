package action

import (
	"context"
	"fmt"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

// adjust takes away credits that were given by mistake. Giving credits is compensation.
var adjust = &definition{
	name: "adjust", ask: authz.Request, rule: always, needsReason: true,
	blocked: func(s subject) string {
		return when((s.Credits == 0 || s.PaidBy == "") && s.standing.GrantedCredits == 0, "gave_no_credits")
	},
	fields: func(i18n.Locale, subject) []Field { return []Field{{Name: "credits"}} },
	parse: func(s subject, in Input) (p Params, err error) {
		switch p.TakeCredits, err = in.number("credits", 1, maxCredits); {
		case err != nil:
			return p, err
		case p.TakeCredits == 0:
			return p, fault.Field("credits", "required")
		case p.TakeCredits > s.standing.Credits:
			return Params{}, fault.Field("credits", "over_balance", s.standing.Credits)
		}
		return p, nil
	},
	effects: func(l i18n.Locale, s subject, p Params) []string {
		if p.TakeCredits == 0 {
			return []string{l.T("effect.balance", s.standing.Credits, s.UserID), l.T("effect.adjust")}
		}
		return []string{l.T("effect.take_credits", p.TakeCredits, s.standing.Credits, s.standing.Credits-p.TakeCredits), l.T("effect.adjust")}
	},
	restsOn: func(s subject) Facts { return Facts{Adjusted: s.standing.Adjusted} },
	objects: func(s subject, r *Request) string { return s.tooFewCredits(r.Params) },
	run: func(_ context.Context, _ *Service, _ subject, r *Request) (commit, error) {
		return func(tx *postgres.Tx, chain order.Chain) (result, error) {
			o, credits := chain.Order, r.Params.TakeCredits
			ledger.Book(tx, ledger.Entry{Key: fmt.Sprintf("request_%d", r.ID), UserID: o.UserID, OrderID: o.ID, Kind: ledger.Adjustment, Credits: -credits})
			orderdb.Append(tx, o.ID, order.Event{Kind: order.Adjusted, Source: order.FromSystem, Detail: order.Detail{Credits: credits, RequestID: r.ID}})
			return result{key: "adjusted"}, nil
		}, nil
	},
}
