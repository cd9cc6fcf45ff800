package timeline

import (
	"slices"
	"time"

	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

// Verdict answers the caller: did the money arrive, was it delivered, and what happens next.
type Verdict struct {
	// Rule names the rule that applied.
	Rule     string
	Tone     Tone
	Headline string
	Detail   string
	// Next is what Paydesk will do by itself, and when; empty if nothing.
	Next string
	// Action is the staff action that would help, if any.
	Action string
}

type rule struct {
	name    string
	tone    Tone
	action  string
	applies func(*order.Order) bool
}

// rules are tried in order; the last applies to any order that is left.
var rules = []rule{
	{"delivery_failed", Bad, "retry-fulfillment", deliveryFailing},
	{"delivering", Warn, "", func(o *order.Order) bool { return len(o.Owed()) > 0 }},
	{"paid_twice", Warn, "", func(o *order.Order) bool { return o.State == order.Paid && o.Case(order.CasePaidTwice) != nil }},
	{"refunded_outside", Warn, "", func(o *order.Order) bool { return o.State == order.Paid && o.Refunded().Minor > 0 }},
	{"compensated", Good, "", func(o *order.Order) bool {
		return slices.ContainsFunc(o.Deliveries, func(d order.Delivery) bool { return d.State == order.DeliveryCancelled })
	}},
	{"delivered", Good, "", inState(order.Paid)},
	{"paid_late", Warn, "requery", because(order.PaidLate)},
	{"paid_after_cancel", Warn, "", because(order.PaidAfterCancel)},
	{"chain_paid", Warn, "", because(order.ChainPaid)},
	{"refunded_first", Warn, "", because(order.RefundedFirst)},
	{"mismatch", Warn, "requery", func(o *order.Order) bool { return o.Case(order.CaseMismatch) != nil }},
	{"query_failing", Warn, "requery", func(o *order.Order) bool { return o.LivePayment() != nil && o.LivePayment().Unknowns > 0 }},
	{"confirming", Warn, "requery", func(o *order.Order) bool { return o.State == order.Paying || o.State == order.Review }},
	{"declined", Bad, "", inState(order.Failed)},
	{"expired", Plain, "", because(order.Expired)},
	{"cancelled", Plain, "", because(order.Cancelled)},
	{"superseded", Plain, "", because(order.Superseded)},
	{"not_started", Plain, "", func(*order.Order) bool { return true }},
}

func inState(state order.State) func(*order.Order) bool {
	return func(o *order.Order) bool { return o.State == state }
}

func because(reason order.Reason) func(*order.Order) bool {
	return func(o *order.Order) bool { return o.Reason == reason }
}

func deliveryFailing(o *order.Order) bool {
	return slices.ContainsFunc(o.Deliveries, func(d order.Delivery) bool { return d.Owed() && d.LastError != "" })
}

// Judge gives the verdict on an order.
func Judge(l i18n.Locale, o *order.Order) Verdict {
	r := rules[slices.IndexFunc(rules, func(r rule) bool { return r.applies(o) })]
	return Verdict{
		Rule: r.name, Tone: r.tone, Action: r.action, Next: next(l, o),
		Headline: l.T("verdict." + r.name), Detail: l.T("verdict." + r.name + "_detail"),
	}
}

func next(l i18n.Locale, o *order.Order) string {
	var attempt time.Time
	for _, d := range o.Deliveries {
		if d.Owed() && d.LastError != "" && d.NextAttemptAt.After(attempt) {
			attempt = d.NextAttemptAt
		}
	}
	switch due := o.DueAt(); {
	case !attempt.IsZero():
		return l.T("verdict.next_attempt", l.Moment(attempt))
	case deliveryFailing(o):
		return l.T("verdict.no_more_attempts")
	case due.IsZero():
		return ""
	case o.Open() && o.LivePayment() == nil:
		return l.T("verdict.next_expiry", l.Moment(due))
	default:
		return l.T("verdict.next_query", l.Moment(due))
	}
}
