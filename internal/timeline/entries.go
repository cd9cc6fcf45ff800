package timeline

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/i18n"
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

// Entry is one row of the timeline: an event, and any like it that came just before.
type Entry struct {
	Title string
	Tone  Tone
	// Who is the person, key or channel behind it, and the result code.
	Who       string
	Time, Ago string
	// State is the order's new state, if the event moved it.
	State     order.State
	StateWord string
	// Link leads to the request or the other order that it names.
	Link, LinkText string
	// Note is what the system has to add; Quote is what a person wrote.
	Note, Quote string
	// Repeats counts the folded events, this one included. It is 0 if nothing is folded.
	Repeats int
	// Evidence is the detail behind the row, as lines of text.
	Evidence string
}

type style struct {
	tone  Tone
	folds bool
}

var styles = map[order.EventKind]style{
	order.PaymentWaiting: {Plain, true}, order.PaymentNotFound: {Plain, true}, order.PaymentUnreadable: {Warn, true},
	order.PaymentRepeated: {Plain, true}, order.PaymentStale: {Plain, true}, order.DeliveryAttempted: {Bad, true},

	order.PaymentPaid: {tone: Good}, order.PaymentConfirmed: {tone: Good}, order.DeliveryDone: {tone: Good},
	order.Compensated: {tone: Good}, order.CaseClosed: {tone: Good},

	order.PaymentUnconfirmed: {tone: Warn}, order.PaymentPaidTwice: {tone: Warn}, order.PaymentPaidAfterCancel: {tone: Warn},
	order.PaymentPaidRefunded: {tone: Warn}, order.PaymentRefundedOutside: {tone: Warn}, order.CaseOpened: {tone: Warn},

	order.PaymentMismatch: {tone: Bad}, order.PaymentDeclined: {tone: Bad},
}

// Entries puts the events into words, and folds runs of polls, repeated notices and failed attempts.
func (h History) Entries(l i18n.Locale) []Entry {
	entries := make([]Entry, 0, len(h.Events))
	for start := 0; start < len(h.Events); {
		end := start + 1
		for end < len(h.Events) && alike(h.Events[start], h.Events[end]) {
			end++
		}
		entry := h.describe(l, h.Events[start])
		if end-start > 1 {
			entry.Repeats = end - start
			entry.Evidence = repeats(l, h.Events[start:end]) + entry.Evidence
		}
		entries, start = append(entries, entry), end
	}
	return entries
}

func alike(a, b order.Event) bool {
	return styles[a.Kind].folds && a.State == "" && b.State == "" && a.Kind == b.Kind && a.Source == b.Source &&
		a.Actor == b.Actor && a.PaymentNo == b.PaymentNo && a.Detail.Delivery == b.Detail.Delivery
}

func (h History) describe(l i18n.Locale, e order.Event) Entry {
	entry := Entry{
		Title: h.title(l, e), Tone: styles[e.Kind].tone, Who: who(l, e), Time: l.Time(e.At), Ago: l.Ago(e.At),
		Note: e.Detail.Problem, Quote: e.Detail.Text, Evidence: evidence(l, e),
	}
	if e.Code != "" && !strings.HasPrefix(entry.Note, e.Code) {
		entry.Who += " · " + e.Code
	}
	if e.Detail.Ticket != "" {
		entry.Who += " · " + l.T("timeline.ticket", e.Detail.Ticket)
	}
	if e.State != "" && e.Kind != order.OrderCreated {
		entry.State, entry.StateWord = e.State, l.T("state."+string(e.State))
	}
	if id := strconv.FormatInt(e.Detail.RequestID, 10); e.Detail.RequestID != 0 {
		entry.Link, entry.LinkText = "/approvals/"+id, "#"+id
	}
	if other := e.Detail.OtherOrder; other != "" {
		entry.Link, entry.LinkText = "/orders/"+other, other
	}
	switch {
	case strings.HasPrefix(string(e.Kind), "request."):
		entry.Tone = Staff
	case entry.Tone == "":
		entry.Tone = Plain
	}
	if e.Detail.Result != "" {
		entry.Note = l.T("result." + e.Detail.Result)
	}
	if e.Kind == order.PaymentMismatch && e.Detail.Money.Currency != "" {
		entry.Note = l.T("timeline.claimed", e.Detail.Money.String(), h.Order.Amount.String())
	}
	return entry
}

func (h History) title(l i18n.Locale, e order.Event) string {
	d, key := e.Detail, "event."+strings.ReplaceAll(string(e.Kind), ".", "_")
	switch e.Kind {
	case order.OrderCreated:
		if d.OtherOrder != "" {
			key += "_replacing"
		}
	case order.PaymentStarted:
		return l.T(key, l.Method(d.Method))
	case order.PaymentPaid:
		if e.Source == order.FromQuery {
			key += "_by_query"
		}
		return l.T(key, h.Order.Amount.String())
	case order.PaymentRepeated, order.PaymentUnreadable:
		return l.T(key + "_" + string(e.Source))
	case order.PaymentMismatch:
		return l.T(key + "_" + d.Mismatch)
	case order.DeliveryDone, order.DeliveryAttempted, order.DeliveryWithdrawn:
		return l.T(key, l.Entitlement(h.Order.Grants, d.Delivery))
	case order.Compensated:
		return l.T(key, d.Credits)
	case order.CaseOpened, order.CaseClosed:
		return l.T(key, l.T("case."+string(d.Case)))
	}
	if d.Action != "" {
		return l.T(key, l.Act(d.Action, d.Credits))
	}
	return l.T(key)
}

func who(l i18n.Locale, e order.Event) string {
	switch e.Source {
	case order.FromStaff:
		return e.Actor
	case order.FromNotice, order.FromQuery, order.FromClose:
		channel := l.T("source."+string(e.Source), l.T("provider."+e.Detail.Provider))
		if e.Actor != "" {
			return channel + " · " + e.Actor
		}
		return channel
	case order.FromMerchant:
		return l.T("source.merchant") + " · " + e.Actor
	}
	return l.T("source." + string(e.Source))
}

func evidence(l i18n.Locale, e order.Event) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			text.WriteString(l.T(label) + value + "\n")
		}
	}
	if e.Detail.Digest != "" || e.Detail.Problem != "" {
		line("timeline.payment", e.PaymentNo)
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
		text.WriteString(l.Time(e.At) + "  " + cmp.Or(e.Code, e.Detail.Problem) + "\n")
	}
	return text.String() + "\n"
}
