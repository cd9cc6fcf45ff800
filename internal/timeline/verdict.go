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
	// Action is the one safe next step, as the name of a staff action; empty if the reply is all that is needed.
	// Elsewhere is the page of the case or the other order to use it on, if not this order.
	Action, Elsewhere string
	// Support are the timeline's entries that the verdict rests on, oldest first.
	Support []Entry
	// Replies are for the buyer, the reader's language first.
	Replies []Reply
}

// Reply is text to send to the buyer.
type Reply struct{ Language, Name, Text string }

// Judge gives the verdict on an order, pointing to its entries.
func (h History) Judge(l i18n.Locale, entries []Entry) Verdict {
	r := rules[slices.IndexFunc(rules, func(r rule) bool { return r.applies(h) })]
	o := h.Order
	v := Verdict{Rule: r.name, Tone: r.tone, Action: r.action, Next: next(l, o), Headline: l.T("verdict." + r.name)}
	if r.target != nil {
		v.Elsewhere = r.target(h)
	}
	if h.Outage && live(h) {
		v.Next = l.T("verdict_next.outage")
	}
	if len(h.Waiting) > 0 {
		v.Next = l.T("verdict_next.lead")
		if r.name == "paid_after_cancel" {
			r.reply = "checking" // The buyer has chosen already.
		}
	}

	// Every message is given the same facts: 1 order, 2 price, 3 product, 4 user, 5 the rule's own sum, 6 its own words.
	sum, words := o.Amount, ""
	if r.sum != nil {
		sum.Minor = r.sum(o)
	}
	if r.words != nil {
		words = r.words(h, l)
	}
	v.Detail = l.T("verdict_detail."+r.name, o.No, o.Amount.String(), o.Name, o.UserID, sum.String(), words) + h.adjustments(l.Language, "verdict_also.")
	v.Replies = replies(l, func(l i18n.Locale) string {
		text := l.T("reply."+r.reply, o.No, l.Price(o.Amount), o.Name, o.UserID, l.Price(sum)) + h.adjustments(l.Language, "reply_also.")
		if h.PayLink != "" && (r.reply == "not_paid" || r.reply == "replaced") {
			text += l.T("meta.space") + l.T("reply_also.link", h.PayLink)
		}
		if h.Subscription != nil {
			text += l.T("meta.space") + h.Subscription.Outlook(l)
		}
		return text
	})
	if h.Subscription != nil && v.Next == "" {
		v.Next = h.Subscription.Outlook(l)
	}
	for _, entry := range entries {
		newest := !slices.ContainsFunc(v.Support, func(e Entry) bool { return e.Title == entry.Title })
		if slices.Contains(r.support, entry.kind) && newest && len(v.Support) < mostSupport {
			v.Support = slices.Insert(v.Support, 0, entry)
		}
	}
	return v
}

const mostSupport = 4

// replies writes one text in each language, the reader's first.
func replies(reader i18n.Locale, write func(i18n.Locale) string) (all []Reply) {
	for _, language := range i18n.Languages {
		l := i18n.Locale{Language: language, Zone: reader.Zone, Now: reader.Now}
		if all = append(all, Reply{Language: l.Tag, Name: l.T("meta.name"), Text: write(l)}); language == reader.Language {
			slices.Reverse(all)
		}
	}
	return all
}

// adjustments adds, to any verdict or reply, what the user was given or lost beside the purchase.
func (h History) adjustments(l *i18n.Language, section string) (text string) {
	if a := h.Account; a.TakenCredits+a.Adjusted > 0 || a.TakenDays > 0 {
		text += l.T("meta.space") + l.T(section+"taken", l.Value(a.TakenCredits+a.Adjusted, a.TakenDays))
	}
	if a := h.Account; a.GrantedCredits > 0 || a.GrantedDays > 0 {
		text += l.T("meta.space") + l.T(section+"given", l.Value(a.GrantedCredits, a.GrantedDays))
	}
	return text
}

func next(l i18n.Locale, o *order.Order) string {
	var attempt time.Time
	for _, d := range o.Deliveries {
		if failing(d) && d.NextAttemptAt.After(attempt) {
			attempt = d.NextAttemptAt
		}
	}
	switch due := o.DueAt(); {
	case !attempt.IsZero():
		return l.T("verdict_next.attempt", l.Moment(attempt))
	case slices.ContainsFunc(o.Deliveries, failing), due.IsZero() && (o.Refunding() || o.Reason == order.Overdue):
		return l.T("verdict_next.no_more_attempts")
	case due.IsZero() && (o.State == order.Review || slices.ContainsFunc(o.Cases, func(c order.Case) bool { return c.HoldsMoney() })):
		return l.T("verdict_next.person")
	case due.IsZero():
		return ""
	case o.Refunding():
		return l.T("verdict_next.refund", l.Moment(due))
	case o.Open() && (o.LivePayment() == nil || o.LivePayment().Mute()):
		return l.T("verdict_next.expiry", l.Moment(due))
	default:
		return l.T("verdict_next.query", l.Moment(due))
	}
}
