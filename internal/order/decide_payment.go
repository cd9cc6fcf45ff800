package order

import (
	"cmp"
	"slices"
)

// paidLessRefunds handles an answer that says paid, and may give the running total of refunds too.
func (d *decider) paidLessRefunds() {
	if d.asked() && d.e.Refunded > 0 {
		d.reckon(d.e.Refunded)
	}
	if d.paid(); d.RefundedOutside && d.Event == PaymentRepeated {
		d.Outcome, d.Event, d.AtStake = Held, PaymentRefundedOutside, d.o.Sum(d.o.Outside(&d.Payment))
	}
}

func (d *decider) paid() {
	o, p := d.o, &d.Payment
	if !d.asked() {
		p.Notices++
	}
	confirming := d.unconfirmed() && d.asked()
	if confirming && d.e.Settling {
		d.Outcome, d.Event = Duplicate, PaymentRepeated
		return
	}
	if p.State == PaymentSucceeded && !confirming {
		if d.nothingNew(PaymentRepeated); !d.asked() && p.Notices == 1 {
			d.Outcome, d.Event = Applied, PaymentNoticed
		}
		return
	}
	// A notice may be older than what we know: the trade could have been refunded and closed since.
	doubtful := !d.asked() && (!p.Live() || o.Reason == Mismatched)
	d.succeed()
	stake := o.Sum(p.Amount - p.Reported)

	switch {
	case p.Reported >= p.Amount:
		d.Outcome, d.Event = Held, PaymentPaidRefunded
		d.closeRefunded()
	case o.State == Paid || (o.Held() > 0 && !confirming):
		d.Event = PaymentPaidTwice
		d.hold(CasePaidTwice, stake)
	case d.chain.PaidElsewhere():
		d.Event = PaymentPaidTwice
		d.review(ChainPaid)
		d.hold(CasePaidTwice, stake)
	case o.State == Closed && o.Reason != Expired:
		d.Event = PaymentPaidAfterCancel
		d.review(PaidAfterCancel)
		d.hold(CasePaidAfterCancel, stake)
	case doubtful:
		d.Outcome, d.Event, p.NextQueryAt = Held, PaymentUnconfirmed, d.now
		if o.Reason != Mismatched {
			d.review(PaidLate)
		}
	default:
		d.State, d.Reason, d.Deliver, d.Event = Paid, "", true, PaymentPaid
		if d.asked() && p.Notices > 0 {
			d.Event = PaymentConfirmed
		}
		if o.State == Closed || o.Reason == PaidLate {
			d.Reason = Late
		}
	}
}

func (d *decider) succeed() {
	p := &d.Payment
	if p.State != PaymentSucceeded {
		p.Payer = d.e.Payer
	}
	p.State, p.PaidAt = PaymentSucceeded, cmp.Or(p.PaidAt, d.e.ProviderAt, d.now)
	d.stopWatching()
}

// closeRefunded ends an order whose payment came and went, unless the buyer is paying again.
func (d *decider) closeRefunded() {
	if live := d.o.LivePayment(); d.o.Closable() && (live == nil || live.No == d.Payment.No) {
		d.State, d.Reason = Closed, Refunded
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
	case d.e.Signal == SaysNotFound && !d.e.ClosingPaused && !d.e.AskedAt.Before(p.ExpiresAt.Add(NotFoundMargin)):
		d.over()
	case d.e.Signal == SaysWaiting && !d.e.ClosingPaused && !d.o.WantsMoney(d.now):
		// A close call follows. Its failures must add up, so this answer does not reset the count.
		d.Event = event
		d.keepWatching()
	default:
		if d.Event, p.State = event, PaymentProcessing; d.e.Source == FromStart {
			d.Event = PaymentSent
		}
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
	if (p.State == PaymentSucceeded || p.Reported > 0) && d.e.Source == FromQuery && d.e.Signal == SaysClosed && !d.e.NeverPaid {
		// A paid trade closes only by being refunded in full.
		d.succeed()
		d.refunded(p.Amount)
		d.closeRefunded()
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
		p.State, p.Failure, d.Event = PaymentFailed, d.e.Code, PaymentDeclined
	}
	d.stopWatching()
	switch {
	case o.State != Paying && o.Reason != Overdue && (o.Reason != Mismatched || o.Held() > 0):
	case d.e.Cancelling:
		// The cancel that follows closes it; nothing was refused.
		d.State, d.Reason = Paying, ""
	case !d.now.Before(o.ExpiresAt):
		d.State, d.Reason = Closed, Expired
	default:
		d.State, d.Reason = Failed, ""
	}
}

// refunded handles a running total of refunds that names none of ours.
func (d *decider) refunded(total int64) {
	p := &d.Payment
	known := total > 0 && total <= p.Reported
	if !d.asked() {
		p.ForeignTotal = max(p.ForeignTotal, min(total, p.Amount))
	}
	if d.reckon(total); !d.RefundedOutside && (known || d.asked()) {
		d.Outcome, d.Event = Duplicate, RefundRepeated
		return
	}
	d.Outcome, d.Event, d.RefundedOutside, d.AtStake = Held, PaymentRefundedOutside, true, d.o.Sum(d.o.Outside(p))
	d.doubt()
}

// reckon takes the provider's running total, and works out how much of it cannot be ours, now that the
// refund in hand is decided. One that the provider has just not found is no part of the total.
func (d *decider) reckon(total int64) {
	p, after := &d.Payment, *d.o
	after.Refunds = slices.Clone(d.o.Refunds)
	if r := after.Refund(d.Refund.No); r != nil {
		if *r = d.Refund; d.Event == RefundMissing {
			r.State = RefundFailed
		}
	}
	p.Reported = max(p.Reported, min(total, p.Amount))
	p.Outside = max(p.Outside, p.Reported-after.refunds(p, RefundSucceeded)-after.Returning(p))
	d.RefundedOutside = after.Outside(p) > d.o.Outside(d.o.Payment(p.No))
}

func (d *decider) mismatched() {
	o, p := d.o, &d.Payment
	d.Event = PaymentMismatch
	d.hold(CaseMismatch, cmp.Or(d.e.Amount, o.Amount))
	if !d.asked() {
		if d.doubt(); d.e.Signal == SaysRefunded && d.Mismatch == "amount" && d.e.Amount.Minor > 0 {
			// A query will record the wrong amount, but would never tell of this refund of it.
			d.reckon(d.e.Refunded)
		}
		return
	}
	// The provider's own books disagree with ours, and asking again will not change them.
	d.stopWatching()
	// Money that it says it took is recorded as it is, so that it can be refunded or accepted.
	taken := d.e.Signal == SaysPaid && d.Mismatch == "amount" && p.No != o.PaidBy && o.refunds(p, RefundSucceeded)+o.Returning(p) == 0
	if taken {
		d.succeed()
		p.Amount, p.TradeNo, p.Reference = d.e.Amount.Minor, d.e.TradeNo, cmp.Or(p.Reference, d.e.Reference)
	}
	if o.Closable() || o.Reason == PaidLate || (taken && o.State == Closed) {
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
	// Word of a refund means that it was paid, whatever we had heard.
	refundedUnpaid := p.Reported > 0 && p.State != PaymentSucceeded
	if !p.Live() && !d.unconfirmed() && !refundedUnpaid && p.HintedAt.IsZero() {
		d.stopWatching()
		return
	}
	if p.Live() && d.e.Source == FromStart {
		p.State = PaymentUnknown
	}
	if d.e.Outage {
		p.NextQueryAt = AfterOutage(p.No, d.now)
		return
	}
	p.Unknowns++
	d.keepWatching()
	if p.Unknowns != OverdueAfter {
		return
	}
	d.hold(CaseOverdue, d.o.Amount)
	if !p.Live() {
		return
	}
	if p.State = PaymentUnknown; d.o.State == Paying {
		d.review(Overdue)
	}
}
