package order

import (
	"cmp"
	"slices"
	"time"

	"paydesk/internal/money"
)

// Outcome is what became of a piece of evidence.
type Outcome string

// The outcomes. None of them is an error.
const (
	Applied Outcome = "applied"
	// Duplicate: it says nothing new.
	Duplicate Outcome = "duplicate"
	// Held: it is recorded, and waits for a query or a person.
	Held    Outcome = "held"
	Refused Outcome = "refused"
)

// Decision is everything that must change because of one piece of evidence.
type Decision struct {
	Outcome Outcome
	// Event is what the timeline is told; empty for nothing.
	Event  EventKind
	State  State
	Reason Reason
	// Payment is the payment's new value, if the evidence was about one.
	Payment Payment
	// Refund is the refund's new value, if the evidence was about one of ours.
	Refund Refund
	// Mismatch names the field that the evidence got wrong.
	Mismatch string
	// Deliver is set when the order becomes paid.
	Deliver bool
	Open    CaseKind
	AtStake money.Amount
	Resolve CaseKind
	// RefundedOutside is set when more than before is known to have been refunded past Paydesk.
	RefundedOutside bool
}

// Decide works out what evidence means for the chain's order. It changes nothing.
func Decide(chain Chain, e Evidence, now time.Time) Decision {
	o := chain.Order
	d := decider{Decision: Decision{Outcome: Applied, State: o.State, Reason: o.Reason}, chain: chain, o: o, e: e, now: now}
	switch e.Signal {
	case Start:
		d.start()
	case Cancel:
		d.cancel()
	case Expire:
		d.closeIf(o.Open() && o.LivePayment() == nil && !now.Before(o.ExpiresAt), Expired, OrderExpired)
	case Supersede:
		d.closeIf(o.Closable(), Superseded, OrderSuperseded)
	case Empty:
		d.closeIf(o.State == Review && o.Received().Minor > 0 && o.Held() == 0, Refunded, OrderEmptied)
	case WriteOff:
		d.closeIf(o.State == Review && !o.Refunding(), WrittenOff, OrderWrittenOff)
	case Claim:
		d.claim()
	case Hint, Return, Check, Abandon, Present:
		d.prompted()
	case Release, Disown:
		d.settle()
	default:
		d.weigh()
	}
	if d.Outcome == Refused || !CanMove(o.State, d.State) {
		return Decision{Outcome: Refused, State: o.State, Reason: o.Reason}
	}
	return d.Decision
}

type decider struct {
	Decision
	chain Chain
	o     *Order
	e     Evidence
	now   time.Time
}

func (d *decider) start() {
	switch {
	case !d.o.Payable(d.now), d.o.LivePayment() == nil && len(d.o.Payments) >= MaxPayments:
		d.Outcome = Refused
	case d.o.LivePayment() != nil:
		d.Outcome = Duplicate
	default:
		d.Event, d.State = PaymentStarted, Paying
	}
}

// cancel needs a live payment to have just been queried; the evidence then names it.
func (d *decider) cancel() {
	if d.o.State == Closed {
		d.Outcome = Duplicate
		return
	}
	live := d.o.LivePayment()
	d.closeIf(d.o.Open() && (live == nil || live.No == d.e.PaymentNo), Cancelled, OrderCancelled)
}

func (d *decider) closeIf(allowed bool, reason Reason, event EventKind) {
	if !allowed {
		d.Outcome = Refused
		return
	}
	d.State, d.Reason, d.Event = Closed, reason, event
	// A link may outlive the order. Ask at once, so that a waiting trade is closed at the provider.
	if live := d.o.LivePayment(); live != nil && reason == Superseded {
		d.Payment = *live
		d.Payment.NextQueryAt = d.now
	}
}

// settle carries out what two people decided about a payment whose order is in review.
func (d *decider) settle() {
	p := d.o.Payment(d.e.PaymentNo)
	if d.o.State != Review || p == nil || d.o.Refundable(p) == 0 || d.o.Refunding() {
		d.Outcome = Refused
		return
	}
	d.Payment = *p
	d.stopWatching()
	if d.e.Signal == Disown {
		d.Payment.State, d.Payment.PaidAt, d.Event = PaymentClosed, time.Time{}, PaymentDisowned
		return
	}
	d.State, d.Reason, d.Deliver, d.Event = Paid, Settled, true, OrderReleased
}

// weigh handles what a provider says of a payment.
func (d *decider) weigh() {
	p := d.o.Payment(d.e.PaymentNo)
	if p == nil {
		d.Outcome = Refused
		return
	}
	d.Payment = *p
	if d.asked() && p.Reference != "" && d.e.Reference != p.Reference {
		// It was asked before a worker had started the payment, so it says nothing of what the buyer can pay now.
		d.Outcome = Duplicate
		return
	}
	if p.Proof != "" && d.e.Proof != p.Proof && d.e.Signal != SaysPaid {
		// Nothing but the answer to the proof in hand can say that it is unpaid.
		d.Outcome = Duplicate
		return
	}
	if d.e.Signal != SaysUnknown {
		d.Payment.Proof = ""
	}
	defer d.keepHint()
	if d.byTimer() {
		d.Payment.ClaimedAt = time.Time{}
	}
	if d.byTimer() && d.e.Source == FromQuery && !d.e.Outage {
		d.Payment.Queries++
	}
	if d.Mismatch = mismatch(d.o, p, d.e); d.Mismatch != "" {
		d.mismatched()
		return
	}
	if r := d.o.Refund(d.e.RefundNo); r != nil && r.PaymentNo == p.No {
		d.weighRefund(r)
		return
	}
	// An imported payment may have succeeded under a trade number that we were not given.
	if (p.State != PaymentSucceeded || p.TradeNo == "") && d.e.Signal != SaysUnknown {
		d.Payment.TradeNo = cmp.Or(d.e.TradeNo, p.TradeNo)
		d.Payment.Reference, d.Payment.PayURL = cmp.Or(p.Reference, d.e.Reference), cmp.Or(p.PayURL, d.e.PayURL)
	}
	switch d.e.Signal {
	case SaysPaid:
		d.paidLessRefunds()
	case SaysUnsent:
		d.unsent(d.Payment.Reference != p.Reference)
	case SaysWaiting, SaysNotFound:
		d.unpaid()
	case SaysClosed, SaysDeclined:
		d.over()
	case SaysRefunded:
		d.refunded(d.e.Refunded)
	case SaysUnknown:
		d.unknown()
	default:
		d.Outcome = Refused
	}
}

func (d *decider) asked() bool   { return d.e.Source != FromNotice }
func (d *decider) byTimer() bool { return d.asked() && d.e.Actor == "" }

func (d *decider) unconfirmed() bool { return d.o.Unconfirmed(&d.Payment) }

func (d *decider) hold(kind CaseKind, stake money.Amount) {
	d.Outcome, d.Open, d.AtStake = Held, kind, stake
}

func (d *decider) review(reason Reason) { d.State, d.Reason = Review, reason }

// answered notes a definite answer, which ends a run of unknown ones.
func (d *decider) answered() {
	another := slices.ContainsFunc(d.o.Payments, func(p Payment) bool { return p.No != d.Payment.No && p.Unknowns >= OverdueAfter })
	if d.Payment.Unknowns >= OverdueAfter && !another {
		d.Resolve = CaseOverdue
	}
	d.Payment.Unknowns = 0
}

func (d *decider) stopWatching() {
	d.answered()
	d.Payment.NextQueryAt = time.Time{}
}

func (d *decider) keepWatching() {
	if d.byTimer() || (d.Payment.NextQueryAt.IsZero() && d.Payment.Unknowns == 0) {
		d.Payment.NextQueryAt = NextQuery(d.o, &d.Payment, d.now)
	}
}

// doubt has the timer check a notice that we cannot act on.
func (d *decider) doubt() {
	if d.Payment.State != PaymentSucceeded {
		d.Payment.NextQueryAt = d.now
	}
}

// nothingNew records evidence that changes nothing.
func (d *decider) nothingNew(event EventKind) {
	d.Outcome, d.Event = Duplicate, event
	if d.asked() {
		d.stopWatching()
	}
}
