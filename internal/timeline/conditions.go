package timeline

import (
	"fmt"
	"slices"

	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

// The questions that the rules ask of a history, and the facts that their messages quote.

type test = func(History) bool

func both(a, b test) test { return func(h History) bool { return a(h) && b(h) } }

func inState(states ...order.State) test {
	return func(h History) bool { return slices.Contains(states, h.Order.State) }
}

func because(reason order.Reason) test {
	return func(h History) bool { return h.Order.Reason == reason }
}

func hasCase(kinds ...order.CaseKind) test {
	return func(h History) bool {
		return slices.ContainsFunc(h.Order.Cases, func(c order.Case) bool { return slices.Contains(kinds, c.Kind) })
	}
}

// kept reports whether an order was delivered whole and not refunded in full, so that its buyer has the product.
func kept(o *order.Order) bool {
	return o.DeliveryState() == order.Delivered && o.Refundable(o.Payment(o.PaidBy)) > 0
}

func replaced(h History) bool {
	return h.Order.State == order.Closed && h.Order.Reason != order.Superseded && h.Order.ReplacedBy != ""
}

func caseOf(kind order.CaseKind) func(History) string {
	return func(h History) string { return fmt.Sprint("/cases/", h.Order.Case(kind).ID) }
}

func linkKept(h History) bool   { return slices.ContainsFunc(h.Others, kept) }
func hasProduct(h History) bool { return kept(h.Order) }

func refundIn(state order.RefundState) test {
	return func(h History) bool { return h.Order.RefundIn(state) != nil }
}

func anyDelivery(matches func(order.Delivery) bool) test {
	return func(h History) bool { return slices.ContainsFunc(h.Order.Deliveries, matches) }
}

// notices tests how many notices came for the payment that bought the order.
func notices(least, most int64) test {
	return func(h History) bool {
		p := h.Order.Payment(h.Order.PaidBy)
		return p != nil && int64(p.Notices) >= least && int64(p.Notices) <= most
	}
}

func failing(d order.Delivery) bool { return d.Owed() && d.LastError != "" }
func live(h History) bool           { return h.Order.LivePayment() != nil }
func queryFailing(h History) bool   { return live(h) && h.Order.LivePayment().Unknowns > 0 }
func rejected(h History) bool       { return len(h.Rejections) > 0 }
func anyRefunded(h History) bool    { return refunded(h.Order) > 0 }
func refunded(o *order.Order) int64 { return o.Refunded().Minor }

func boughtTwice(h History) bool { return h.twin() != nil && h.Order.Reason != order.Settled }

// twin is one that people have not dealt with, or nil.
func (h History) twin() *order.Order {
	for _, twin := range h.Twins {
		if refunded(twin) == 0 && twin.Reason != order.Settled {
			return twin
		}
	}
	return nil
}

// boughtWhole reports whether nothing was refunded of the payment that bought the order.
func boughtWhole(h History) bool {
	p := h.Order.Payment(h.Order.PaidBy)
	return p != nil && h.Order.Returned(p) == 0
}

// heldLink is another order of the chain that holds a second payment, or nil.
func (h History) heldLink() *order.Order {
	for _, other := range h.Others {
		if other.Reason == order.ChainPaid && !other.Refunding() {
			return other
		}
	}
	return nil
}

func newestIn(o *order.Order, state order.RefundState) (newest order.Refund) {
	for _, r := range o.Refunds {
		if r.State == state {
			newest = r
		}
	}
	return newest
}

func newestRefund(state order.RefundState) func(*order.Order) int64 {
	return func(o *order.Order) int64 { return newestIn(o, state).Amount }
}

func refundCode(h History, l i18n.Locale) string {
	code := newestIn(h.Order, order.RefundFailed).Code
	if meaning := "provider_code." + code; l.Has(meaning) {
		return l.T(meaning)
	}
	return code
}

func whyRejected(h History, l i18n.Locale) string { return l.T("rejection." + h.Rejections[0].Reason) }

func whyMismatched(h History, l i18n.Locale) string {
	for _, e := range h.Events {
		if e.Kind == order.PaymentMismatch {
			return l.T("mismatch." + e.Detail.Mismatch)
		}
	}
	return l.T("mismatch.other")
}

// An imported order can have a live payment while it is still created.
func awaited(h History) bool {
	return inState(order.Paying, order.Review)(h) || (h.Order.Open() && live(h))
}

func byAgent(h History) bool { return h.Order.ServiceID != "" }
func charged(h History) bool { return h.Order.SubscriptionNo != "" && h.Order.State == order.Paid }
