package order

import "time"

// A hint from the provider, and whatever the buyer does, proves nothing. It can only bring the next query
// forward, and the gaps below bound how many queries any number of them can cause.
const (
	hintGap  = 2 * time.Second
	checkGap = 30 * time.Second
	// maxHints is far above the handful that a provider sends for a payment and each of its refunds.
	maxHints = 200
)

func (d *decider) prompted() {
	current := d.o.Payment(d.e.PaymentNo)
	if current == nil {
		d.Outcome = Refused
		return
	}
	d.Payment = *current
	p, at := &d.Payment, d.now
	switch {
	case d.e.Signal == Hint && p.Notices < maxHints:
		if p.Notices++; !p.HintedAt.IsZero() {
			d.Outcome = Duplicate
		}
		if d.Event = PaymentHinted; p.Notices > 1 {
			at = later(at, d.o.LastQueryAt.Add(hintGap))
		}
	case d.e.Signal == Return && p.Live() && p.ReturnedAt.IsZero():
		d.Event, p.ReturnedAt = BuyerReturned, d.now
	case d.e.Signal == Present && p.Mute() && p.State != PaymentSucceeded:
		d.Event, p.Proof, at = BuyerPresented, d.e.Proof, at.Add(SendSettles)
	case d.e.Signal == Abandon && p.Stoppable():
		d.Event, p.Abandoned = BuyerAbandoned, true
	case (d.e.Signal == Return || d.e.Signal == Check) && p.Live() && p.HintedAt.IsZero() && d.now.Sub(later(d.o.LastQueryAt, p.CreatedAt)) >= checkGap:
		d.Event = BuyerChecked
	default:
		d.Outcome = Duplicate
		return
	}
	if p.HintedAt = d.now; p.ClaimedAt.IsZero() {
		d.queryBy(at) // Otherwise the answer that is on its way will.
	}
}

// keepHint has the payment asked about again if a hint came while this answer was on its way.
func (d *decider) keepHint() {
	switch p := &d.Payment; {
	case d.Deliver:
		p.HintedAt = time.Time{}
	case p.HintedAt.IsZero() || !d.asked():
	case p.HintedAt.After(d.e.AskedAt):
		d.queryBy(d.now.Add(hintGap))
	case d.e.Source == FromQuery && d.e.Signal != SaysUnknown:
		p.HintedAt = time.Time{}
	}
}

func (d *decider) queryBy(at time.Time) {
	if next := d.Payment.NextQueryAt; next.IsZero() || at.Before(next) {
		d.Payment.NextQueryAt = at
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
