package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/i18n"
)

var requerySubscription = &definition{
	name: "requery-subscription", ask: authz.Repair, rule: atOnce, onSubscription: true,
	effects: func(l i18n.Locale, _ subject, _ Params) []string {
		return []string{l.T("effect.requery_subscription"), l.T("effect.never_charges")}
	},
	run: func(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
		sub, err := s.subscriptions.Sync(ctx, about.subscriptionNo, r.Requester)
		if err != nil || sub.Troubles > 0 {
			return ends("subscription_unexplained", true), err
		}
		return ends("subscription_checked", false), nil
	},
}
