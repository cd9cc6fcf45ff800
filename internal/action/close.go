package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

var closeOrder = &definition{
	name: "close", ask: authz.Request, rule: closeRule, needsReason: true,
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
			return result{key: "closed"}, s.transitions.Cancel(tx, chain, clearance, order.FromStaff, r.Requester)
		}, err
	},
}

func closeRule(ctx context.Context, db postgres.Reader, s subject, _ Params) (Rule, error) {
	rules, err := currentRules(ctx, db)
	if s.by.Can(authz.CloseOrder) || rules.AgentsClose {
		return Rule{Name: "may_close", Version: rules.Version}, err
	}
	return Rule{Name: "agent_closes", Version: rules.Version, Approval: true}, err
}
