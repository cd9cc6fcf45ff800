package order

import (
	"cmp"
	"time"
)

// refundGaps are the waits after each attempt without a definite answer. A provider may need 10 s before
// a refund is queried. After the last, the refund is left to its case.
var refundGaps = []time.Duration{
	10 * time.Second, 20 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute, 2 * time.Hour, 6 * time.Hour,
}

const (
	// refundCaseAfter is the number of attempts without an answer that calls for a person.
	refundCaseAfter = 3
	// RefundSettles is how long an attempt may take to end and to show at the provider.
	RefundSettles = 20 * time.Second
)

// weighRefund handles what a provider says of one of our refunds.
func (d *decider) weighRefund(current *Refund) {
	d.Refund = *current
	r, signal := &d.Refund, d.e.Signal
	r.Reference = cmp.Or(r.Reference, d.e.RefundReference)
	if signal == SaysRefunded && !d.asked() && d.e.Refunded < r.Amount {
		signal = SaysUnknown // Its running total cannot include this refund.
	}
	switch {
	case signal == SaysRefunded && r.State == RefundFailed:
		// We gave the entitlement back, so this is now money that left without us.
		d.refunded(d.e.Refunded)
		return
	case signal == SaysRefunded:
		d.Event = RefundConfirmed
		if r.State == RefundSucceeded {
			d.Outcome, d.Event = Duplicate, RefundRepeated
		} else {
			d.finishRefund(RefundSucceeded)
		}
	case !r.Unfinished():
		d.Outcome = Duplicate
		return
	case signal == GiveUp && d.e.AskedAt.Before(r.SentAt.Add(RefundSettles)):
		d.Outcome = Refused
	case signal == GiveUp:
		d.failRefund(RefundGivenUp)
	case signal == SaysDeclined:
		d.failRefund(RefundRefused)
	case signal == SaysNotFound:
		d.Event = RefundMissing
	default:
		d.refundUnknown()
	}
	if d.reckon(d.e.Refunded); d.Event == RefundMissing && (d.RefundedOutside || d.outsideSince(r.CreatedAt)) {
		// Someone may have made this very refund by hand. A person must look before it is sent again.
		r.State, r.NextAt = RefundUnknown, time.Time{}
		d.hold(CaseRefundUnknown, d.o.Sum(r.Amount))
	}
}

func (d *decider) outsideSince(t time.Time) bool {
	c := d.o.Case(CaseRefundedOutside)
	return c != nil && c.OpenedAt.After(t)
}

func (d *decider) failRefund(event EventKind) {
	d.Event = event
	d.finishRefund(RefundFailed)
	d.hold(CaseRefundFailed, d.o.Sum(d.Refund.Amount))
}

func (d *decider) finishRefund(state RefundState) {
	r := &d.Refund
	r.State, r.Code, r.NextAt, r.FinishedAt = state, d.e.Code, time.Time{}, d.now
}

// refundUnknown never fails a refund: the money may have gone.
func (d *decider) refundUnknown() {
	r := &d.Refund
	d.Outcome, d.Event = Held, RefundUnreadable
	if !d.asked() {
		return
	}
	r.State, r.Code, r.NextAt, r.Accepted = RefundUnknown, d.e.Code, time.Time{}, r.Accepted || d.e.Accepted
	if d.e.Unsent {
		r.Unsent++
	}
	if d.e.Outage {
		r.NextAt = AfterOutage(r.No, d.now)
		return
	}
	if r.Attempts <= len(refundGaps) {
		r.NextAt = d.now.Add(refundGaps[max(0, r.Attempts-1)])
	}
	if r.Attempts >= refundCaseAfter {
		d.hold(CaseRefundUnknown, d.o.Sum(r.Amount))
	}
}
