package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

var requery = &definition{
	name: "requery", ask: authz.Repair, alone: authz.Repair,
	blocked: func(o *order.Order) string {
		if len(o.Payments) == 0 {
			return "no_payment"
		}
		return ""
	},
	effects: func(l i18n.Locale, _ subject, _ Params) []string {
		return []string{l.T("effect.requery"), l.T("effect.never_charges")}
	},
	run: func(ctx context.Context, s *Service, o *order.Order, r *Request) (commit, error) {
		answer, err := s.transitions.Requery(ctx, o, r.Requester)
		return func(*postgres.Tx, order.Chain) (result, error) {
			return result{key: "query_" + string(answer), failed: answer == order.SaysUnknown}, nil
		}, err
	},
}
