package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

var retryFulfillment = &definition{
	name: "retry-fulfillment", ask: authz.Repair, rule: atOnce,
	blocked: func(s subject) string {
		if len(s.Owed()) == 0 {
			return "nothing_owed"
		}
		return ""
	},
	effects: func(l i18n.Locale, s subject, _ Params) (effects []string) {
		for _, kind := range s.Owed() {
			effects = append(effects, l.T("effect.retry", l.Entitlement(s.Product, kind)))
		}
		return append(effects, l.T("effect.same_key"), l.T("effect.never_charges"))
	},
	run: func(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
		return func(tx *postgres.Tx, chain order.Chain) (result, error) {
			owed := chain.Order.Owed()
			switch {
			case len(owed) == 0:
				return result{key: "delivered"}, nil
			case chain.Order.Delivery(owed[0]).ClaimedUntil.After(tx.Now):
				return result{key: "delivery_under_way"}, nil
			}
			return result{key: "delivery_failed", failed: true}, nil
		}, s.deliveries.Retry(ctx, about.Order, r.Requester)
	},
}
