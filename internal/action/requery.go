package action

import (
	"cmp"
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

var requery = &definition{
	name: "requery", ask: authz.Repair, rule: atOnce,
	blocked: func(s subject) string {
		if len(s.Payments) == 0 {
			return "no_payment"
		}
		alone := len(s.Payments) == 1
		return cmp.Or(when(alone && s.Payments[0].Unreachable(), "unreachable"), when(alone && s.Payments[0].Mute(), "no_query_api"))
	},
	effects: func(l i18n.Locale, _ subject, _ Params) []string {
		return []string{l.T("effect.requery"), l.T("effect.never_charges")}
	},
	run: func(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
		answer, err := s.transitions.Requery(ctx, about.Order, r.Requester)
		if about.Refunding() && answer != order.SaysUnknown {
			return ends("refund_asked", false), err
		}
		return ends("query_"+string(answer), answer == order.SaysUnknown), err
	},
}
