package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/search"
	"paydesk/internal/subscription"
)

// SubscriptionHistory is all that a subscription's page shows.
type SubscriptionHistory struct {
	Subscription *subscription.Subscription `json:"subscription"`
	Account      ledger.Balance             `json:"account"`
	// Charges are its newest orders.
	Charges []search.Row `json:"charges"`
	// LastPaid is the one of them that the provider took last, or nil.
	LastPaid *search.PaymentRow `json:"last_paid"`
	Waiting  []Waiting          `json:"waiting"`
	// Case is the id of its open case, or 0.
	Case   int64         `json:"case"`
	Events []order.Event `json:"events"`
	Older  int64         `json:"-"`
}

// ReadSubscription loads a subscription and its events before the given one (0 for the newest), and logs a look at its user.
func ReadSubscription(ctx context.Context, db *postgres.DB, by authz.Actor, no string, before int64) (h SubscriptionHistory, err error) {
	look := audit.Entry{Action: audit.ViewUser}
	if err := audit.Require(ctx, db, by, authz.ReadOrders, look); err != nil {
		return h, err
	}
	err = db.Read(ctx, &h, `SELECT json_build_object('subscription', to_json(s), 'account', read_balance(user_id, ?3),
		'charges', read_rows(ARRAY(SELECT id FROM orders WHERE subscription_no = ?0 ORDER BY id DESC LIMIT 50)),
		'last_paid', (SELECT to_json(x) FROM (SELECT p.amount, currency, p.paid_at FROM (SELECT id, currency FROM orders WHERE subscription_no = ?0 ORDER BY id DESC LIMIT 50) o
			JOIN payments p ON p.order_id = o.id WHERE p.state = 'succeeded' ORDER BY p.paid_at DESC LIMIT 1) x),
		'waiting', (SELECT json_agg(json_build_object('id', id, 'action', action, 'requester', (SELECT email FROM staff WHERE id = requester_id)))
			FROM requests WHERE subscription_no = ?0 AND state = 'pending'),
		'case', (SELECT max(id) FROM cases WHERE trade_no = ?0 AND order_id IS NULL AND closed_at IS NULL),
		'events', (SELECT json_agg(e) FROM (SELECT * FROM events WHERE subscription_no = ?0 AND id < ?1 ORDER BY id DESC LIMIT ?2) e))
		FROM subscription_rows s WHERE subscription_no = ?0`, no, cmp.Or(before, math.MaxInt64), pageSize+1, db.Now())
	if errors.Is(err, postgres.ErrNotFound) {
		return h, fault.New(fault.NotFound, "no_subscription")
	}
	if err != nil {
		return h, fmt.Errorf("read the history of a subscription: %w", err)
	}
	h.Events, h.Older = onePage(h.Events)
	look.UserID = h.Subscription.UserID
	return h, audit.Look(ctx, db, by, look, new(bool), "'true'")
}

// Judge answers "why was I charged again?" and "will I be?".
func (h SubscriptionHistory) Judge(l i18n.Locale) Verdict {
	sub, v := h.Subscription, Verdict{Rule: string(h.Subscription.State), Tone: Plain}
	switch {
	case sub.State.Running() && sub.Wanted != "":
		v.Rule, v.Tone = "cancelling", Warn
	case sub.Troubles > 0:
		v.Rule, v.Tone = "unconfirmed", Warn
	case sub.State == provider.PastDue:
		v.Tone = Warn
	case sub.Ending:
		v.Rule = "ending"
	case sub.State.Running():
		v.Tone = Good
	}
	v.Headline, v.Detail = l.T("subscription_verdict."+v.Rule), sub.Outlook(l)+h.membership(l)
	if v.Tone == Warn && !sub.DueAt.IsZero() {
		v.Next = l.T("verdict_next.query", l.Moment(sub.DueAt))
	}
	v.Replies = replies(l, func(l i18n.Locale) string {
		return l.T("reply.subscription", sub.Product.Name, l.Price(sub.Sum(sub.Price)), sub.Product.MembershipDays) + h.lastCharge(l) + l.T("meta.space") + sub.Outlook(l) + h.membership(l)
	})
	return v
}

func (h SubscriptionHistory) lastCharge(l i18n.Locale) string {
	if h.LastPaid == nil {
		return ""
	}
	return l.T("meta.space") + l.T("reply.last_charge", l.Day(h.Subscription.CreatedAt), l.Price(h.LastPaid.Amount), l.Day(h.LastPaid.PaidAt))
}

func (h SubscriptionHistory) membership(l i18n.Locale) string {
	if until := h.Account.MemberUntil; until.After(l.Now) {
		return l.T("meta.space") + l.T("outlook.member_until", l.Moment(until))
	}
	return ""
}
