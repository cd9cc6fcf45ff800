package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/subscription"
)

var cancelSubscription = &definition{
	name: "cancel-subscription", ask: authz.Request, rule: cancelRule, needsReason: true, onSubscription: true,
	blocked: func(s subject) string { return when(s.subscription.Ends(subscription.Now), "subscription_ends") },
	fields:  func(l i18n.Locale, s subject) []Field { return []Field{choice(l, "when", cancelMoments(s)...)} },
	parse: func(s subject, in Input) (p Params, err error) {
		p.Outcome, err = in.choice("when", cancelMoments(s)...)
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) []string {
		effect := l.T("effect.cancel_now")
		switch sub := s.subscription; {
		case sub.State == provider.Pending:
			effect = l.T("effect.cancel_signup")
		case sub.State == provider.PastDue:
			effect = l.T("effect.cancel_in_grace")
		case subscription.When(p.Outcome) == subscription.AtPeriodEnd:
			effect = l.T("effect.cancel_at_period_end", l.Moment(sub.PeriodEnd))
		}
		return []string{effect, l.T("effect.cancel_no_refund")}
	},
	// A renewal in between does not void it: the buyer still wants no more charges.
	restsOn: func(subject) Facts { return Facts{} },
	objects: func(s subject, r *Request) string {
		return when(s.subscription.Ends(subscription.When(r.Params.Outcome)), "subscription_ends")
	},
	run: func(ctx context.Context, s *Service, _ subject, r *Request) (commit, error) {
		return func(tx *postgres.Tx, _ order.Chain) (result, error) {
			sub, err := subscription.Read(ctx, tx, r.SubscriptionNo)
			if err == nil {
				err = s.subscriptions.RequestCancel(tx, sub, subscription.When(r.Params.Outcome), r.Requester)
			}
			return result{key: "cancel_sent"}, err
		}, nil
	},
}

func cancelMoments(s subject) []string {
	if s.subscription.Ends(subscription.AtPeriodEnd) {
		return []string{string(subscription.Now)}
	}
	return []string{string(subscription.AtPeriodEnd), string(subscription.Now)}
}

// cancelRule is that of closing an order, but no admin can loosen it: a cancellation cannot be undone from here.
func cancelRule(_ context.Context, _ postgres.Reader, s subject, _ Params) (Rule, error) {
	if s.by.Can(authz.CloseOrder) {
		return Rule{Name: "lead_cancels"}, nil
	}
	return Rule{Name: "agent_cancels", Approval: true}, nil
}
