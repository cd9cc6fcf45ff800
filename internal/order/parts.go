package order

import (
	"slices"
	"time"

	"paydesk/internal/money"
)

// PaymentState is where one attempt to pay stands.
type PaymentState string

// The payment states.
const (
	PaymentQueued     PaymentState = "queued"
	PaymentProcessing PaymentState = "processing"
	PaymentSucceeded  PaymentState = "succeeded"
	PaymentFailed     PaymentState = "failed"
	PaymentUnknown    PaymentState = "unknown"
	PaymentClosed     PaymentState = "closed"
)

// Method is a way to pay at one provider.
type Method struct {
	Provider    string `json:"provider"`
	Name        string `json:"method"`
	Instalments int    `json:"instalments"`
}

// The methods that no checkout offers.
const (
	// BySubscription is a charge that the provider made by itself. Its number is the provider's trade number.
	BySubscription = "subscription"
	// ByProof is paid by an AI agent. The provider tells of it only in answer to the agent's proof.
	ByProof = "agent"
)

// Payment is one attempt to pay an order's whole amount, bound to one provider and merchant account.
type Payment struct {
	No string `json:"payment_no"`
	Method
	Account string       `json:"account"`
	State   PaymentState `json:"state"`
	TradeNo string       `json:"trade_no"`
	// Reference is the provider's own id of a payment that a worker started, and PayURL the link that came with it.
	// For a charge it is the id of the subscription, and for an agent's payment the hash of its proof.
	Reference string `json:"reference"`
	PayURL    string `json:"pay_url"`
	// Resource is what an agent was billed for. Proof is secret, and kept only until the provider has judged it.
	Resource string `json:"resource"`
	Proof    string `json:"proof"`
	// Phone is the number that the request to pay goes to, if the method takes one.
	Phone string `json:"phone"`
	// Payer is the account that paid, as the provider names it.
	Payer string `json:"payer"`
	// Failure is the provider's code for a declined payment.
	Failure string `json:"failure"`
	// Amount is the order's price, unless the provider says that it took another.
	Amount int64 `json:"amount"`
	// Reported is the highest running total of refunds that the provider has given, ours included.
	Reported int64 `json:"reported"`
	// Outside is the part of it that is certainly not ours. ForeignTotal is the highest running total in a notice
	// of someone else's refund, which may or may not include those of ours that are unfinished.
	Outside      int64 `json:"outside"`
	ForeignTotal int64 `json:"foreign_total"`
	// Notices counts the verified notices that said paid, and the hints.
	Notices int `json:"notices"`
	// Queries counts the timer's queries, and Unknowns its unreadable answers in a row.
	Queries  int `json:"queries"`
	Unknowns int `json:"unknowns"`
	// Abandoned is set once the buyer wants to pay another way, so that it is to be closed at the provider.
	Abandoned bool `json:"abandoned"`
	// Sends counts the calls that were to start it, and SentAt is the time of the last.
	Sends  int       `json:"sends"`
	SentAt time.Time `json:"sent_at"`
	// ClaimedAt is set while a worker's call about it is under way.
	ClaimedAt time.Time `json:"claimed_at"`
	// ReturnedAt is when the buyer first came back from the provider.
	ReturnedAt time.Time `json:"returned_at"`
	// HintedAt is the time of the newest hint that no query has answered yet.
	HintedAt  time.Time `json:"hinted_at"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is the deadline that the provider was given.
	ExpiresAt   time.Time `json:"expires_at"`
	PaidAt      time.Time `json:"paid_at"`
	NextQueryAt time.Time `json:"next_query_at"`
}

// NoAccount is that of an imported payment that its provider cannot be asked about.
const NoAccount = "none"

// Unreachable reports whether no call can be made about the payment.
func (p *Payment) Unreachable() bool { return p.Account == NoAccount }

// Mute reports whether there is nothing to ask the provider about the payment with.
func (p *Payment) Mute() bool { return p.Name == ByProof && p.Proof == "" }

// Live reports whether the payment's outcome is still open.
func (p *Payment) Live() bool {
	return p.State == PaymentQueued || p.State == PaymentProcessing || p.State == PaymentUnknown
}

// Stoppable reports whether the provider could close the payment now. A link that it has yet to hear of, it cannot.
func (p *Payment) Stoppable() bool {
	return p.Live() && !p.Abandoned && (p.TradeNo != "" || p.Sends > 0 || p.State == PaymentQueued)
}

// Due reports whether the timer owes the payment a call.
func (p *Payment) Due(now time.Time) bool {
	return !p.NextQueryAt.IsZero() && !p.NextQueryAt.After(now)
}

// MaxPayments is the most attempts to pay one order. Each may send a request to someone's phone.
const MaxPayments = 20

// DeliveryKind names an entitlement.
type DeliveryKind string

// The kinds of entitlement.
const (
	Credits    DeliveryKind = "credits"
	Membership DeliveryKind = "membership"
	Webhook    DeliveryKind = "webhook"
	// Resource is delivered once the agent has collected it, and the provider has been told so.
	Resource DeliveryKind = "resource"
)

// Kinds lists the entitlements that the grants amount to.
func (g Grants) Kinds() (kinds []DeliveryKind) {
	if g.Credits > 0 {
		kinds = append(kinds, Credits)
	}
	if g.MembershipDays > 0 {
		kinds = append(kinds, Membership)
	}
	if g.Webhook {
		kinds = append(kinds, Webhook)
	}
	if g.ServiceID != "" {
		kinds = append(kinds, Resource)
	}
	return kinds
}

// DeliveryState is where one entitlement stands.
type DeliveryState string

// The delivery states. A failed delivery has a case, and may still be retried.
const (
	DeliveryPending   DeliveryState = "pending"
	Delivered         DeliveryState = "delivered"
	DeliveryFailed    DeliveryState = "failed"
	DeliveryCancelled DeliveryState = "cancelled"
)

// LeastFinished picks the state that speaks for all of an order's deliveries; empty if it has none.
func LeastFinished(states []DeliveryState) DeliveryState {
	for _, state := range []DeliveryState{DeliveryFailed, DeliveryPending, DeliveryCancelled, Delivered} {
		if slices.Contains(states, state) {
			return state
		}
	}
	return ""
}

// Delivery is one entitlement of a paid order.
type Delivery struct {
	Kind DeliveryKind `json:"kind"`
	// Key is the same on every attempt: the ledger's key, or the webhook's id.
	Key           string        `json:"key"`
	State         DeliveryState `json:"state"`
	Attempts      int           `json:"attempts"`
	LastError     string        `json:"last_error"`
	NextAttemptAt time.Time     `json:"next_attempt_at"`
	// ClaimedUntil is in the future while an attempt is on its way to the merchant.
	ClaimedUntil time.Time `json:"claimed_until"`
	DeliveredAt  time.Time `json:"delivered_at"`
	// CollectedAt is when the merchant was cleared to serve a resource, and CollectedBy its ID of that request.
	CollectedAt time.Time `json:"collected_at"`
	CollectedBy string    `json:"collected_by"`
}

// Owed reports whether the buyer is still waiting for the entitlement.
func (d Delivery) Owed() bool { return d.State == DeliveryPending || d.State == DeliveryFailed }

// CaseKind names something that the machine cannot settle.
type CaseKind string

// The kinds of case.
const (
	CasePaidAfterCancel CaseKind = "paid_after_cancel"
	CasePaidTwice       CaseKind = "paid_twice"
	CaseUndelivered     CaseKind = "undelivered"
	CaseMismatch        CaseKind = "mismatch"
	CaseUnmatched       CaseKind = "unmatched_notice"
	CaseOverdue         CaseKind = "outcome_overdue"
	CaseRefundUnknown   CaseKind = "refund_unknown"
	CaseRefundFailed    CaseKind = "refund_failed"
	CaseRefundedOutside CaseKind = "refunded_outside"
	CaseBillDiffers     CaseKind = "bill_differs"
	CasePlanChanged     CaseKind = "plan_changed"
	CaseSubscription    CaseKind = "subscription_unconfirmed"
	CaseByHand          CaseKind = "by_hand"
)

// CaseKinds lists every kind of case.
var CaseKinds = []CaseKind{
	CasePaidAfterCancel, CasePaidTwice, CaseUndelivered, CaseMismatch, CaseUnmatched, CaseOverdue,
	CaseRefundUnknown, CaseRefundFailed, CaseRefundedOutside, CaseBillDiffers, CasePlanChanged, CaseSubscription, CaseByHand,
}

// Case is work for a person. Its amount is the money at stake.
type Case struct {
	ID   int64    `json:"id"`
	Kind CaseKind `json:"kind"`
	// OrderID is 0 for money that belongs to no order.
	OrderID   int64  `json:"order_id"`
	UserID    string `json:"user_id"`
	Provider  string `json:"provider"`
	Account   string `json:"account"`
	TradeNo   string `json:"trade_no"`
	PaymentNo string `json:"payment_no"`
	money.Amount
	// Refunded is, for money with no order, what has gone back of it already.
	Refunded   int64      `json:"refunded"`
	Owner      string     `json:"owner"`
	OpenedAt   time.Time  `json:"opened_at"`
	ClosedAt   time.Time  `json:"closed_at"`
	Resolution Resolution `json:"resolution"`
}

// HoldsMoney reports whether ending the case needs an approved action.
func (c *Case) HoldsMoney() bool { return c.Minor > 0 }

// Resolution is how a case ended. It is empty while the case is open.
type Resolution string

// The resolutions.
const (
	CauseGone  Resolution = "cause_gone"
	BySettling Resolution = "settled"
	Attached   Resolution = "attached"
	Dismissed  Resolution = "dismissed"
	// Finished: a person closed a case that held no money.
	Finished Resolution = "finished"
)
