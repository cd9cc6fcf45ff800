package order

// Mark is what an event counts as on the health page. The names are stored, and the function signals lists them.
type Mark string

// The marks.
const (
	MarkStarted Mark = "started"
	// A payment's outcome is one of these four.
	MarkPaid      Mark = "paid"
	MarkPaidTwice Mark = "paid_twice"
	MarkTimedOut  Mark = "timed_out"
	MarkEnded     Mark = "ended"
	// MarkUnpaid is an order that expired with no payment live.
	MarkUnpaid         Mark = "unpaid"
	MarkNoticed        Mark = "noticed"
	MarkAnswered       Mark = "answered"
	MarkQueryFailed    Mark = "query_failed"
	MarkDeliveryFailed Mark = "delivery_failed"
)

// Mark classes a decision on an order that it has not yet changed.
func (d Decision) Mark(o *Order, e Evidence) Mark {
	before := o.Payment(d.Payment.No)
	ended := before != nil && before.Live() && !d.Payment.Live()
	switch {
	case before != nil && before.Name == ByProof && !d.Deliver && e.Signal != SaysUnknown:
		return "" // Agents ask for bills that they never mean to pay.
	case d.Deliver:
		return MarkPaid
	case d.Event == PaymentPaidTwice:
		return MarkPaidTwice
	case d.Event == OrderExpired:
		return MarkUnpaid
	case ended && d.State == Closed && d.Reason == Expired:
		return MarkTimedOut
	case ended:
		return MarkEnded
	case e.Source == FromNotice && d.Mismatch == "":
		return MarkNoticed
	case e.Signal == SaysUnknown && e.HeldBack:
		return ""
	case e.Signal == SaysUnknown && (e.Source == FromQuery || e.Source == FromStart || e.Source == FromProof):
		return MarkQueryFailed
	case e.Source == FromQuery && e.Signal != SaysUnsent:
		return MarkAnswered
	}
	return ""
}
