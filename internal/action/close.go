package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

var closeOrder = &definition{
	name: "close", ask: authz.Request, alone: authz.CloseOrder, needsReason: true,
	blocked: func(s subject) string {
		if !s.Closable() {
			return "order_" + string(s.State)
		}
		return ""
	},
	effects: func(l i18n.Locale, s subject, _ Params) []string {
		if s.LivePayment() == nil {
			return []string{l.T("effect.close")}
		}
		return []string{l.T("effect.close_query"), l.T("effect.close"), l.T("effect.close_watch")}
	},
	restsOn: func(s subject) Facts { return Facts{Payments: len(s.Payments)} },
	run: func(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
		clearance, err := s.transitions.Clear(ctx, about.Order, r.Requester)
		return func(tx *postgres.Tx, chain order.Chain) (result, error) {
			return result{key: "closed"}, s.transitions.Cancel(ctx, tx, chain, clearance, order.FromStaff, r.Requester)
		}, err
	},
}
