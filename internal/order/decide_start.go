package order

import "time"

// Some providers must be called before the buyer can pay. A worker claims the queued payment, makes one call,
// and the answer either queues it for the next call or leaves it to be watched.

const (
	// claimLease is how long a claim stands before the payment is looked up, as if its worker had died.
	claimLease = 30 * time.Second
	// SendSettles is how long a call that got no answer may take to show at the provider.
	SendSettles = 15 * time.Second
)

// claim counts a send if the call is to start the payment. Otherwise it is a query.
func (d *decider) claim() {
	current := d.o.Payment(d.e.PaymentNo)
	if current == nil || !current.Due(d.now) {
		d.Outcome = Refused
		return
	}
	d.Payment = *current
	p := &d.Payment
	p.ClaimedAt, p.NextQueryAt = d.now, d.now.Add(claimLease)
	if p.State == PaymentQueued && d.o.WantsMoney(d.now) {
		p.State, p.Sends, p.SentAt = PaymentProcessing, p.Sends+1, d.now
	}
}

// unsent queues the payment for its next call, once no earlier call can still be on its way.
// It does not end a run of unknown answers: the calls that fail must add up to a case.
func (d *decider) unsent(registered bool) {
	p, settled := &d.Payment, d.Payment.SentAt.Add(SendSettles)
	if d.Event = PaymentUnsent; registered {
		d.Event = PaymentRegistered
	}
	switch {
	case !p.Live():
		d.nothingNew(d.Event)
	case !d.o.WantsMoney(d.now) || d.e.Cancelling:
		d.keepWatching() // A close call follows.
	case registered || p.State == PaymentQueued || !d.e.AskedAt.Before(settled):
		p.State, p.NextQueryAt = PaymentQueued, d.now
	default:
		p.NextQueryAt = settled
	}
}
