package order

import (
	"time"

	"paydesk/internal/money"
)

// Source is how something became known.
type Source string

// The sources of events.
const (
	FromNotice      Source = "notice"
	FromQuery       Source = "query"
	FromStart       Source = "start"
	FromClose       Source = "close"
	FromRefund      Source = "refund"
	FromRefundQuery Source = "refund_query"
	FromProof       Source = "proof"
	FromTimer       Source = "timer"
	FromMerchant    Source = "merchant"
	FromStaff       Source = "staff"
	FromBuyer       Source = "buyer"
	FromSystem      Source = "system"
	FromBill        Source = "bill"
	FromImport      Source = "import"
)

// By is the source of something that a member of staff did, or else Paydesk itself.
func By(actor string) Source {
	if actor == "" {
		return FromSystem
	}
	return FromStaff
}

// Signal is something that may move an order.
type Signal string

// What a provider can say of a payment, or of a refund if the evidence names one of ours.
const (
	SaysPaid     Signal = "paid"
	SaysWaiting  Signal = "waiting"
	SaysNotFound Signal = "not_found"
	SaysDeclined Signal = "declined"
	SaysClosed   Signal = "closed"
	SaysRefunded Signal = "refunded"
	SaysUnknown  Signal = "unknown"
	// SaysUnsent is said of a payment that a worker starts: there is nothing yet that the buyer could pay.
	SaysUnsent Signal = "unsent"
	// Hint is a notice that proves nothing, and only asks for a query.
	Hint Signal = "hint"
)

// What our side can ask of an order.
const (
	Start     Signal = "start"
	Cancel    Signal = "cancel"
	Expire    Signal = "expire"
	Supersede Signal = "supersede"
	// Claim gives one worker the call that is due for a payment.
	Claim Signal = "claim"
	// Return and Check are the buyer coming back from the provider, and asking us to look.
	Return Signal = "return"
	Check  Signal = "check"
	// Abandon is the buyer asking for the live payment to be stopped.
	Abandon Signal = "abandon"
	// Present is the buyer handing over a proof. The timer verifies it, unless the call that follows gets a definite answer.
	Present Signal = "present"
	// Empty closes an order in review whose money has all gone back.
	Empty Signal = "empty"
)

// What an approved request can ask.
const (
	// Release delivers an order in review on the payment that the evidence names.
	Release Signal = "release"
	// Disown takes back a success that only a notice claimed and a fresh query denies.
	Disown Signal = "disown"
	// WriteOff closes an order in review.
	WriteOff Signal = "write_off"
	// GiveUp fails a refund that a fresh query did not find.
	GiveUp Signal = "give_up"
)

// Evidence is a signal with all that is known about it.
type Evidence struct {
	Signal Signal
	Source Source
	// Actor is the person or API key behind it. What has an actor leaves the timer's counts alone.
	Actor string
	// Cancelling is set on the calls that clear an order for a cancel.
	Cancelling bool
	// Settling is set on the query before an approved settlement, which decides what becomes of the money.
	Settling bool
	// Outage is set on an unknown answer that says nothing of this payment, since the provider is answering for none.
	// HeldBack is set too if the call was never made.
	Outage, HeldBack bool
	// Reached is set on an unknown answer from a provider that is working, and could not say of this one payment.
	Reached bool
	// Unasked is set if the adapter answered with no call, since the provider has none for it.
	Unasked bool
	// ClosingPaused is set while an incident keeps the order from closing by itself.
	ClosingPaused bool

	Provider  string
	Account   string
	PaymentNo string
	TradeNo   string
	RefundNo  string
	// Reference is the provider's id that the answer is about. PayURL comes with an answer to a start.
	Reference, PayURL string
	// Proof is the one that the answer is about, and Resource what it has paid for.
	Proof, Resource string
	// Other is what the answer says of another payment.
	Other *Evidence
	// Amount is zero if the message names none.
	Amount money.Amount
	// Refunded is the running total of refunds, in minor units.
	Refunded int64
	// Payer is the account that paid. It is stored with the payment only, where it can be erased.
	Payer string
	// NeverPaid is set if "closed" comes with the provider's word that no money came. Without it, a full refund may be the cause.
	NeverPaid bool
	// A refund call that says unknown may still know that it sent nothing, or that the provider took the request.
	Unsent, Accepted bool
	// RefundReference is the provider's id of a refund that it took. Resend is set on a query that could not be made
	// without one: only sending the refund again, under its number, can tell.
	RefundReference string
	Resend          bool
	// Code is the provider's own result code.
	Code string
	// Problem says why the answer is unknown.
	Problem string
	// Digest is the message without the buyer's details and the signature.
	Digest string
	// ProviderAt is when the provider says it happened, and AskedAt when we sent the query.
	ProviderAt time.Time
	AskedAt    time.Time
}

// mismatch names what the evidence gets wrong about the payment, or is empty.
func mismatch(o *Order, p *Payment, e Evidence) string {
	claimsAmount := e.Signal == SaysPaid || e.Amount != money.Amount{}
	switch {
	case e.Signal == SaysUnknown:
		return ""
	case e.Provider != p.Provider:
		return "provider"
	case e.Account != p.Account:
		return "merchant"
	case e.Amount.Currency != "" && e.Amount.Currency != o.Currency:
		return "currency"
	case e.Signal == SaysPaid && e.Resource != p.Resource:
		return "resource"
	case claimsAmount && e.Amount.Minor != p.Amount:
		return "amount"
	case p.State == PaymentSucceeded && e.Signal == SaysPaid && p.TradeNo != "" && e.TradeNo != p.TradeNo:
		return "trade"
	}
	return ""
}
