package order

import (
	"cmp"

	"paydesk/internal/money"
)

func (d *decider) paid() {
	o, p := d.o, &d.Payment
	confirming := d.unconfirmed() && d.asked()
	if p.State == PaymentSucceeded && !confirming {
		d.nothingNew(PaymentRepeated)
		return
	}
	// A notice may be older than what we know: the trade could have been refunded and closed since.
	doubtful := !d.asked() && (!p.Live() || o.Reason == Mismatched)
	earlier := o.Received()
	p.State, p.PaidAt = PaymentSucceeded, cmp.Or(p.PaidAt, d.e.ProviderAt, d.now)
	d.stopWatching()

	switch {
	case earlier.Minor > 0 && !confirming:
		// Every payment but one is extra, which is as many as came before this one.
		d.Event = PaymentPaidTwice
		d.hold(CasePaidTwice, earlier)
	case p.Refunded >= o.Minor:
		d.Event = PaymentPaidRefunded
		d.review(RefundedFirst)
		d.hold(CaseRefundedOutside, o.Amount)
	case d.chain.PaidElsewhere():
		d.Event = PaymentPaidTwice
		d.review(ChainPaid)
		d.hold(CasePaidTwice, o.Amount)
	case o.State == Closed && o.Reason != Expired:
		d.Event = PaymentPaidAfterCancel
		d.review(PaidAfterCancel)
		d.hold(CasePaidAfterCancel, o.Amount)
	case doubtful:
		d.Outcome, d.Event, p.NextQueryAt = Held, PaymentUnconfirmed, d.now
		if o.Reason != Mismatched {
			d.review(PaidLate)
		}
	default:
		d.State, d.Reason, d.Deliver = Paid, "", true
		d.Event = PaymentPaid
		if confirming {
			d.Event = PaymentConfirmed
		}
	}
}

// unpaid handles "waiting" and "not found".
func (d *decider) unpaid() {
	p := &d.Payment
	event := PaymentWaiting
	if d.e.Signal == SaysNotFound {
		event = PaymentNotFound
	}
	switch {
	case d.unconfirmed() && d.asked():
		d.unknown()
		d.Event = event
	case !p.Live() || !d.asked():
		d.nothingNew(event)
	case d.e.Signal == SaysNotFound && !d.e.AskedAt.Before(p.ExpiresAt.Add(NotFoundMargin)):
		d.over()
	case d.e.Signal == SaysWaiting && !d.o.WantsMoney(d.now):
		// A close call follows. Its failures must add up, so this answer does not reset the count.
		d.Event = event
		d.keepWatching()
	default:
		d.Event, p.State = event, PaymentProcessing
		d.answered()
		d.keepWatching()
		if d.o.Reason == Overdue {
			d.State, d.Reason = Paying, ""
		}
	}
}

// over handles a payment that can no longer be paid.
func (d *decider) over() {
	o, p := d.o, &d.Payment
	if (p.State == PaymentSucceeded || p.Refunded > 0) && d.e.Source == FromQuery && d.e.Signal == SaysClosed {
		// A paid trade closes only by being refunded in full.
		p.State, p.PaidAt = PaymentSucceeded, cmp.Or(p.PaidAt, d.e.ProviderAt, d.now)
		d.stopWatching()
		d.refunded(o.Minor)
		if o.Closable() || o.Reason == PaidLate {
			d.review(RefundedFirst)
		}
		return
	}
	if !p.Live() {
		if d.unconfirmed() && d.asked() {
			d.unknown()
		} else {
			d.nothingNew(PaymentStale)
		}
		return
	}
	p.State, d.Event = PaymentClosed, PaymentEnded
	if d.e.Signal == SaysDeclined {
		p.State, d.Event = PaymentFailed, PaymentDeclined
	}
	d.stopWatching()
	switch {
	case o.State != Paying && o.Reason != Overdue && (o.Reason != Mismatched || o.Received().Minor > 0):
	case d.e.Cancelling:
		// The cancel that follows closes it; nothing was refused.
		d.State, d.Reason = Paying, ""
	case !d.now.Before(o.ExpiresAt):
		d.State, d.Reason = Closed, Expired
	default:
		d.State, d.Reason = Failed, ""
	}
}

func (d *decider) refunded(total int64) {
	p := &d.Payment
	total = min(total, d.o.Minor)
	d.Event = PaymentRefundedOutside
	if total > 0 && total <= p.Refunded {
		d.Outcome = Duplicate
		return
	}
	p.Refunded = max(p.Refunded, total)
	d.hold(CaseRefundedOutside, money.Amount{Minor: p.Refunded, Currency: d.o.Currency})
	d.doubt()
}

func (d *decider) mismatched() {
	d.Event = PaymentMismatch
	d.hold(CaseMismatch, cmp.Or(d.e.Amount, d.o.Amount))
	if !d.asked() {
		d.doubt()
		return
	}
	// The provider's own books disagree with ours, and asking again will not change them.
	d.stopWatching()
	if d.o.Closable() {
		d.review(Mismatched)
	}
}

// unknown never fails or closes anything.
func (d *decider) unknown() {
	p := &d.Payment
	d.Outcome, d.Event = Held, PaymentUnreadable
	if !d.byTimer() {
		return
	}
	if !p.Live() && !d.unconfirmed() {
		d.stopWatching()
		return
	}
	p.Unknowns++
	d.keepWatching()
	if p.Unknowns < OverdueAfter {
		return
	}
	d.hold(CaseOverdue, d.o.Amount)
	if p.Live() {
		p.State = PaymentUnknown
	}
	if d.o.State == Paying {
		d.review(Overdue)
	}
}
