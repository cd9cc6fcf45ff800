package order

import (
	"time"

	"paydesk/internal/money"
)

// EventKind names an entry of an order's history. The names are stored, so they never change.
type EventKind string

// The kinds of event.
const (
	OrderCreated    EventKind = "order.created"
	OrderImported   EventKind = "order.imported"
	OrderReissued   EventKind = "order.reissued"
	OrderExpired    EventKind = "order.expired"
	OrderCancelled  EventKind = "order.cancelled"
	OrderSuperseded EventKind = "order.superseded"
	OrderEmptied    EventKind = "order.refunded"
	OrderReleased   EventKind = "order.settled"
	OrderWrittenOff EventKind = "order.written_off"
	NoteAdded       EventKind = "note.added"
	BuyerReturned   EventKind = "buyer.returned"
	BuyerAbandoned  EventKind = "buyer.abandoned"
	BuyerPresented  EventKind = "buyer.presented"
	BuyerChecked    EventKind = "buyer.checked"

	PaymentStarted         EventKind = "payment.started"
	PaymentRegistered      EventKind = "payment.registered"
	PaymentSent            EventKind = "payment.sent"
	PaymentUnsent          EventKind = "payment.unsent"
	PaymentHinted          EventKind = "payment.hinted"
	PaymentWaiting         EventKind = "payment.waiting"
	PaymentNotFound        EventKind = "payment.not_found"
	PaymentUnreadable      EventKind = "payment.unknown"
	PaymentPaid            EventKind = "payment.paid"
	PaymentRepeated        EventKind = "payment.repeated"
	PaymentNoticed         EventKind = "payment.noticed"
	PaymentAttached        EventKind = "payment.attached"
	PaymentDisowned        EventKind = "payment.disowned"
	PaymentUnconfirmed     EventKind = "payment.unconfirmed"
	PaymentConfirmed       EventKind = "payment.confirmed"
	PaymentPaidTwice       EventKind = "payment.paid_twice"
	PaymentPaidAfterCancel EventKind = "payment.paid_after_cancel"
	PaymentPaidRefunded    EventKind = "payment.paid_refunded"
	PaymentEnded           EventKind = "payment.closed"
	PaymentDeclined        EventKind = "payment.declined"
	PaymentStale           EventKind = "payment.stale"
	PaymentMismatch        EventKind = "payment.mismatch"
	PaymentRefundedOutside EventKind = "payment.refunded_outside"
	NoticeUnmatched        EventKind = "notice.unmatched"

	RefundStarted    EventKind = "refund.started"
	RefundConfirmed  EventKind = "refund.succeeded"
	RefundRepeated   EventKind = "refund.repeated"
	RefundRefused    EventKind = "refund.failed"
	RefundGivenUp    EventKind = "refund.given_up"
	RefundMissing    EventKind = "refund.not_found"
	RefundUnreadable EventKind = "refund.unknown"
	GrantsTakenBack  EventKind = "grants.taken_back"
	GrantsRestored   EventKind = "grants.restored"

	DeliveryCollected EventKind = "delivery.collected"
	DeliveryDone      EventKind = "delivery.delivered"
	DeliveryAttempted EventKind = "delivery.failed"
	DeliveryWithdrawn EventKind = "delivery.cancelled"
	Adjusted          EventKind = "credits.adjusted"
	Compensated       EventKind = "compensation.granted"

	SubscriptionCreated     EventKind = "subscription.created"
	SubscriptionOffered     EventKind = "subscription.offered"
	SubscriptionRefused     EventKind = "subscription.refused"
	SubscriptionExpired     EventKind = "subscription.expired"
	SubscriptionTrial       EventKind = "subscription.trial"
	SubscriptionActive      EventKind = "subscription.active"
	SubscriptionRenewed     EventKind = "subscription.renewed"
	SubscriptionCharged     EventKind = "subscription.charged"
	SubscriptionPastDue     EventKind = "subscription.past_due"
	SubscriptionPlanChanged EventKind = "subscription.plan_changed"
	SubscriptionPlanBooked  EventKind = "subscription.plan_booked"
	SubscriptionCancelAsked EventKind = "subscription.cancel_asked"
	SubscriptionEnding      EventKind = "subscription.ending"
	SubscriptionResumed     EventKind = "subscription.resumed"
	SubscriptionCancelled   EventKind = "subscription.cancelled"
	SubscriptionChecked     EventKind = "subscription.checked"
	SubscriptionUnknown     EventKind = "subscription.unknown"
	SubscriptionRepeated    EventKind = "subscription.repeated"
	SubscriptionMentioned   EventKind = "subscription.mentioned"

	CaseOpened   EventKind = "case.opened"
	CaseClosed   EventKind = "case.closed"
	CaseAssigned EventKind = "case.assigned"

	RequestMade      EventKind = "request.made"
	RequestStarted   EventKind = "request.started"
	RequestApproved  EventKind = "request.approved"
	RequestRejected  EventKind = "request.rejected"
	RequestWithdrawn EventKind = "request.withdrawn"
	RequestExpired   EventKind = "request.expired"
	RequestVoid      EventKind = "request.void"
	RequestFailed    EventKind = "request.failed"
)

// Event is one entry of the append-only history.
type Event struct {
	ID     int64 `json:"id"`
	CaseID int64 `json:"case_id"`
	// SubscriptionNo is set on an event of a subscription's own history.
	SubscriptionNo string    `json:"subscription_no"`
	At             time.Time `json:"at"`
	Kind           EventKind `json:"kind"`
	Source         Source    `json:"source"`
	Actor          string    `json:"actor"`
	Code           string    `json:"code"`
	PaymentNo      string    `json:"payment_no"`
	// State is the order's new state, if the event moved it.
	State   State   `json:"state"`
	Receipt Receipt `json:"receipt"`
	Detail  Detail  `json:"detail"`
	Mark    Mark    `json:"-"`
}

// Receipt is what became of a notice. Other events have none.
type Receipt string

// The receipts.
const (
	Accepted  Receipt = "accepted"
	Repeated  Receipt = "repeated"
	Rejected  Receipt = "rejected"
	Unmatched Receipt = "unmatched"
)

// Receipts lists every receipt.
var Receipts = []Receipt{Accepted, Repeated, Rejected, Unmatched}

// Detail holds what only some events have.
type Detail struct {
	Provider   string       `json:"provider,omitempty"`
	TradeNo    string       `json:"trade_no,omitempty"`
	RefundNo   string       `json:"refund_no,omitempty"`
	Money      money.Amount `json:"money,omitzero"`
	Mismatch   string       `json:"mismatch,omitempty"`
	Problem    string       `json:"problem,omitempty"`
	Reply      string       `json:"reply,omitempty"`
	Digest     string       `json:"digest,omitempty"`
	ProviderAt time.Time    `json:"provider_at,omitzero"`
	NextAt     time.Time    `json:"next_at,omitzero"`
	Method     Method       `json:"method,omitzero"`
	OtherOrder string       `json:"other_order,omitempty"`

	Delivery   DeliveryKind `json:"delivery,omitempty"`
	Credits    int64        `json:"credits,omitempty"`
	Days       int          `json:"days,omitempty"`
	Case       CaseKind     `json:"case,omitempty"`
	When       string       `json:"when,omitempty"`
	Owner      string       `json:"owner,omitempty"`
	Resolution Resolution   `json:"resolution,omitempty"`

	RequestID int64  `json:"request_id,omitempty"`
	Action    string `json:"action,omitempty"`
	Result    string `json:"result,omitempty"`
	Text      string `json:"text,omitempty"`
	Ticket    string `json:"ticket,omitempty"`
}
