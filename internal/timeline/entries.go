package timeline

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/i18n"
	"paydesk/internal/inbox"
	"paydesk/internal/order"
)

// Tone is the colour that backs up a status. Warn is for what is unknown or waiting; Bad is for confirmed failure.
type Tone string

// The tones.
const (
	Plain Tone = "plain"
	Good  Tone = "good"
	Warn  Tone = "warn"
	Bad   Tone = "bad"
	Staff Tone = "staff"
)

// noticeRejected is the kind of an entry that stands for unverified notices. They are no events.
const noticeRejected order.EventKind = "notice.rejected"

// Entry is one row of the timeline: an event, and any like it that came just before.
type Entry struct {
	// Anchor is the row's id on the page.
	Anchor string
	Title  string
	Tone   Tone
	// Who is the person, key or channel behind it, and the result code.
	Who       string
	Time, Ago string
	// State is the order's new state, if the event moved it.
	State order.State
	// Link leads to the request or the other order that it names.
	Link, LinkText string
	// Remark is what the system has to add. Quote is a person's plain words, and Markdown their note.
	Remark, Quote, Markdown string
	// Repeats counts the folded events, this one included. It is 0 if nothing is folded.
	Repeats int
	// Evidence is the detail behind the row, as lines of text.
	Evidence string

	kind order.EventKind
	at   time.Time
}

var tones = map[order.EventKind]Tone{
	order.PaymentPaid: Good, order.PaymentConfirmed: Good, order.DeliveryDone: Good, order.Compensated: Good,
	order.CaseClosed: Good, order.RefundConfirmed: Good, order.OrderReleased: Good,

	order.PaymentUnreadable: Warn, order.PaymentUnconfirmed: Warn, order.PaymentPaidTwice: Warn, order.PaymentPaidAfterCancel: Warn,
	order.PaymentPaidRefunded: Warn, order.PaymentRefundedOutside: Warn, order.CaseOpened: Warn, order.RefundUnreadable: Warn,
	order.NoticeUnmatched: Warn, order.SubscriptionUnknown: Warn, order.SubscriptionPastDue: Warn,

	order.DeliveryCollected: Good, order.SubscriptionActive: Good, order.SubscriptionRenewed: Good, order.SubscriptionCharged: Good, order.SubscriptionRefused: Bad,

	order.DeliveryAttempted: Bad, order.PaymentMismatch: Bad, order.PaymentDeclined: Bad, order.RefundRefused: Bad,

	order.NoteAdded: Staff, order.CaseAssigned: Staff,
}

// folding are the kinds whose runs become one row. A mismatch never folds.
var folding = []order.EventKind{
	order.PaymentWaiting, order.PaymentNotFound, order.PaymentUnreadable, order.PaymentRepeated, order.PaymentStale,
	order.PaymentUnsent, order.PaymentHinted, order.BuyerChecked, order.DeliveryAttempted, order.RefundUnreadable, order.RefundRepeated,
	order.SubscriptionUnknown, order.SubscriptionRepeated, order.SubscriptionChecked,
}

// Entries puts the events into words, folds their repeats, and merges in the rejected notices.
func (h History) Entries(l i18n.Locale) []Entry {
	entries := Describe(l, h.Order, h.Events)
	for _, r := range h.Rejections {
		i := slices.IndexFunc(entries, func(e Entry) bool { return !e.at.After(r.At) })
		if i >= 0 && (i > 0 || !h.later) {
			entries = slices.Insert(entries, i, describeRejection(l, r))
		}
	}
	return entries
}

// Describe puts events, newest first, into words. o is nil for events that belong to no order.
func Describe(l i18n.Locale, o *order.Order, events []order.Event) []Entry {
	entries := make([]Entry, 0, len(events))
	for start := 0; start < len(events); {
		end := start + 1
		for end < len(events) && alike(events[start], events[end]) {
			end++
		}
		entry := describe(l, cmp.Or(o, &order.Order{}), events[start])
		if end-start > 1 {
			entry.Repeats = end - start
			entry.Evidence = repeats(l, events[start:end]) + entry.Evidence
		}
		entries, start = append(entries, entry), end
	}
	return entries
}

func alike(a, b order.Event) bool {
	return a.Kind == b.Kind && slices.Contains(folding, a.Kind) && a.State == "" && b.State == "" && a.Source == b.Source &&
		a.Actor == b.Actor && a.PaymentNo == b.PaymentNo && a.Detail.Delivery == b.Detail.Delivery && a.Detail.RefundNo == b.Detail.RefundNo
}

func describe(l i18n.Locale, o *order.Order, e order.Event) Entry {
	d := e.Detail
	entry := Entry{
		Anchor: "e" + strconv.FormatInt(e.ID, 10), Title: title(l, o, e), Tone: cmp.Or(tones[e.Kind], Plain), Who: who(l, e),
		Time: l.Time(e.At), Ago: l.Ago(e.At), Quote: d.Text, Evidence: evidence(l, e), kind: e.Kind, at: e.At,
	}
	switch {
	case e.Kind == order.NoteAdded:
		entry.Quote, entry.Markdown = "", d.Text
	case e.Kind == order.DeliveryAttempted, e.Kind == order.SubscriptionUnknown, e.Kind == order.SubscriptionRefused:
		entry.Remark = d.Problem
	case e.Kind == order.DeliveryDone:
		entry.Remark = d.Reply
	case e.Kind == order.PaymentMismatch && d.Money.Currency != "" && d.Money != o.Amount:
		entry.Remark = l.T("timeline.claimed", d.Money.String(), o.Amount.String())
	case d.Action != "":
		entry.Tone = Staff
	}
	if d.Result != "" {
		entry.Remark = l.T("result." + d.Result)
	}
	if e.Code != "" && e.Kind != order.DeliveryAttempted {
		entry.Who += " · " + e.Code
	}
	if d.Ticket != "" {
		entry.Who += " · " + l.T("timeline.ticket", d.Ticket)
	}
	if e.State != "" && e.Kind != order.OrderCreated {
		entry.State = e.State
	}
	if id := strconv.FormatInt(d.RequestID, 10); d.RequestID != 0 {
		entry.Link, entry.LinkText = "/approvals/"+id, "#"+id
	}
	if d.OtherOrder != "" {
		entry.Link, entry.LinkText = "/orders/"+d.OtherOrder, d.OtherOrder
	}
	return entry
}

func describeRejection(l i18n.Locale, r inbox.Rejection) Entry {
	entry := Entry{
		Anchor: "rejected-" + r.PaymentNo + "-" + r.Reason, Title: l.T("event.notice_rejected", l.T("rejection."+r.Reason)), Tone: Bad,
		Who: l.T("timeline.unverified"), Time: l.Time(r.At), Ago: l.Ago(r.At), Evidence: r.Digest, kind: noticeRejected, at: r.At,
	}
	if r.Copies > 1 {
		entry.Repeats = r.Copies
	}
	return entry
}

func evidence(l i18n.Locale, e order.Event) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			text.WriteString(l.T(label) + value + "\n")
		}
	}
	line("timeline.problem", e.Detail.Problem)
	if e.Detail.Digest != "" || e.Detail.Problem != "" {
		line("timeline.payment", e.PaymentNo)
		line("timeline.refund", e.Detail.RefundNo)
	}
	if at := e.Detail.ProviderAt; !at.IsZero() && !at.Equal(e.At.Truncate(time.Second)) {
		line("timeline.provider_time", l.Time(at))
	}
	line("timeline.next_try", l.Time(e.Detail.NextAt))
	return strings.TrimSpace(text.String() + e.Detail.Digest)
}

// repeats lists when each folded event happened, and its result.
func repeats(l i18n.Locale, events []order.Event) string {
	var text strings.Builder
	for _, e := range events {
		text.WriteString(l.Time(e.At) + "  " + cmp.Or(e.Detail.Problem, e.Code) + "\n")
	}
	return text.String() + "\n"
}
