// Package order is the model: states, the table of legal moves, and Decide. It does no I/O.
package order

import (
	"slices"
	"time"

	"paydesk/internal/money"
)

// State is where an order stands.
type State string

// The order states.
const (
	Created State = "created"
	Paying  State = "paying"
	Paid    State = "paid"
	Failed  State = "failed"
	Closed  State = "closed"
	Review  State = "review"
)

// States lists every order state.
var States = []State{Created, Paying, Paid, Failed, Closed, Review}

// Money reaches an order that was never paying only when a stray payment is attached to it.
var legalMoves = map[State][]State{
	Created: {Paying, Paid, Closed, Review},
	Paying:  {Paid, Failed, Closed, Review},
	Failed:  {Paying, Paid, Closed, Review},
	Closed:  {Paid, Review},
	Review:  {Paying, Paid, Failed, Closed},
	Paid:    {},
}

// CanMove reports whether the table allows the move. Staying put is always allowed.
func CanMove(from, to State) bool { return from == to || slices.Contains(legalMoves[from], to) }

// Reason says how an order came to its state.
type Reason string

// Why an order is closed.
const (
	Expired   Reason = "expired"
	Cancelled Reason = "cancelled"
	// Superseded: another order of its chain was paid.
	Superseded Reason = "superseded"
	// Refunded: its money went back before anything was delivered.
	Refunded Reason = "refunded"
	// WrittenOff: two people ended its review without delivering or refunding.
	WrittenOff Reason = "written_off"
)

// Why an order is in review. A query can end the first three; only people end the others.
const (
	Overdue         Reason = "overdue"
	PaidLate        Reason = "paid_late"
	Mismatched      Reason = "mismatched"
	PaidAfterCancel Reason = "paid_after_cancel"
	ChainPaid       Reason = "chain_paid"
)

// How an order came to be paid, if not in the usual way.
const (
	Late    Reason = "late"
	Settled Reason = "settled"
)

// Grants are what a product gives its buyer.
type Grants struct {
	Credits        int64 `json:"credits"`
	MembershipDays int   `json:"membership_days"`
	Webhook        bool  `json:"webhook"`
	// ServiceID is the provider's name for a resource that AI agents pay for, call by call.
	ServiceID string `json:"service_id,omitempty"`
}

// Product is one version of a catalog entry.
type Product struct {
	SKU     string `json:"sku"`
	Version int    `json:"version"`
	Name    string `json:"name"`
	money.Amount
	Grants
}

// Order is one purchase, with its payments, deliveries and open cases.
type Order struct {
	ID          int64  `json:"id"`
	No          string `json:"order_no"`
	Token       string `json:"token"`
	RequestHash string `json:"request_hash"`
	UserID      string `json:"user_id"`
	Email       string `json:"email"`
	ReturnURL   string `json:"return_url"`
	Product
	// SubscriptionNo is set if the order is one charge of a subscription.
	SubscriptionNo string `json:"subscription_no"`
	State          State  `json:"state"`
	Reason         Reason `json:"reason"`
	// PaidBy is the number of the payment that bought the entitlement.
	PaidBy      string    `json:"paid_by"`
	Replaces    string    `json:"replaces"`
	ReplacedBy  string    `json:"replaced_by"`
	FirstID     int64     `json:"first_id"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	PaidAt      time.Time `json:"paid_at"`
	LastQueryAt time.Time `json:"last_query_at"`

	Payments   []Payment  `json:"payments"`
	Refunds    []Refund   `json:"refunds"`
	Deliveries []Delivery `json:"deliveries"`
	Cases      []Case     `json:"cases"`
}

// BuyerPath is the order's checkout page, and the base of the buyer's other pages.
func (o *Order) BuyerPath() string { return "/pay/" + o.Token }

// Elsewhere reports whether the order was imported, and is for its old system to deliver.
func (o *Order) Elsewhere() bool { return o.Version == 0 }

// Open reports whether the order is unpaid and could simply be paid or closed.
func (o *Order) Open() bool { return o.State == Created || o.State == Paying || o.State == Failed }

// AtCheckout reports whether the buyer chooses how to pay, as neither a subscription nor an agent does.
func (o *Order) AtCheckout() bool { return o.SubscriptionNo == "" && o.ServiceID == "" }

// Payable reports whether the buyer may be sent to pay.
func (o *Order) Payable(now time.Time) bool {
	return o.Open() && now.Before(o.ExpiresAt) && o.AtCheckout()
}

// Closable reports whether no money is known to have arrived, so that a query could clear the order for closing.
func (o *Order) Closable() bool { return o.Open() || o.Reason == Overdue }

// Lapsed reports whether the order is over with no money known, even if a query has yet to let it close.
func (o *Order) Lapsed(now time.Time) bool {
	return o.State == Closed || (o.Closable() && !now.Before(o.ExpiresAt))
}

// WantsMoney is false once a live payment should be stopped at the provider.
func (o *Order) WantsMoney(now time.Time) bool {
	live := o.LivePayment()
	return o.Closable() && now.Before(o.ExpiresAt) && (live == nil || !live.Abandoned)
}

// Payment finds a payment by number, or gives nil.
func (o *Order) Payment(no string) *Payment {
	return first(o.Payments, func(p *Payment) bool { return p.No == no })
}

// LivePayment is the one payment whose outcome is not known yet, or nil.
func (o *Order) LivePayment() *Payment { return first(o.Payments, (*Payment).Live) }

// Unverified is the payment whose proof the provider has not judged yet, or nil.
func (o *Order) Unverified() *Payment {
	return first(o.Payments, func(p *Payment) bool { return p.Proof != "" })
}

// Uncollected reports whether an agent has paid for the resource, and has not been served it.
func (o *Order) Uncollected() bool {
	d := o.Delivery(Resource)
	return d != nil && d.Owed() && d.CollectedAt.IsZero()
}

// Delivery finds an entitlement by kind, or gives nil.
func (o *Order) Delivery(kind DeliveryKind) *Delivery {
	return first(o.Deliveries, func(d *Delivery) bool { return d.Kind == kind })
}

// Owed lists the entitlements that are neither delivered nor cancelled.
func (o *Order) Owed() (kinds []DeliveryKind) {
	for _, d := range o.Deliveries {
		if d.Owed() {
			kinds = append(kinds, d.Kind)
		}
	}
	return kinds
}

// DeliveryState is the state of the least finished entitlement; empty if the order is not paid.
func (o *Order) DeliveryState() DeliveryState {
	var states []DeliveryState
	for _, d := range o.Deliveries {
		states = append(states, d.State)
	}
	return LeastFinished(states)
}

// Sum is some minor units in the order's currency.
func (o *Order) Sum(minor int64) money.Amount {
	return money.Amount{Minor: minor, Currency: o.Currency}
}

// Case finds the open case of a kind, or gives nil.
func (o *Order) Case(kind CaseKind) *Case {
	return first(o.Cases, func(c *Case) bool { return c.Kind == kind })
}

// DueAt is when a timer next has work for the order: a query, a refund or its expiry. It is zero if never.
func (o *Order) DueAt() (due time.Time) {
	if o.Open() && o.LivePayment() == nil {
		due = o.ExpiresAt
	}
	consider := func(t time.Time) {
		if !t.IsZero() && (due.IsZero() || t.Before(due)) {
			due = t
		}
	}
	for _, p := range o.Payments {
		consider(p.NextQueryAt)
	}
	for _, r := range o.Refunds {
		consider(r.NextAt)
	}
	return due
}

// ReplaceWithin is how long after expiring an order is replaced by the user's next one for that product.
const ReplaceWithin = 24 * time.Hour

// TwinGap is how close a user's two orders for one product must be to look like a mistake.
const TwinGap = 10 * time.Minute

// Chain is an order with the orders that it replaces or is replaced by. A chain delivers once.
type Chain struct {
	Order  *Order   `json:"order"`
	Others []*Order `json:"others"`
}

// PaidElsewhere reports whether another order of the chain is paid.
func (c Chain) PaidElsewhere() bool {
	return slices.ContainsFunc(c.Others, func(o *Order) bool { return o.State == Paid })
}

// Unsettled reports whether money may have come, or may still come, for any order of the chain but this one.
func (c Chain) Unsettled() bool { return slices.ContainsFunc(c.Others, (*Order).mayHaveMoney) }

func (o *Order) mayHaveMoney() bool {
	return o.LivePayment() != nil || o.Held() > 0 || o.State == Review || o.Case(CaseMismatch) != nil || o.Rechecking()
}

// Rechecking reports whether the provider has called about a payment that was over, and has not yet said why.
func (o *Order) Rechecking() bool {
	return slices.ContainsFunc(o.Payments, func(p Payment) bool {
		return !p.Live() && p.State != PaymentSucceeded && !p.HintedAt.IsZero() && (!p.NextQueryAt.IsZero() || o.Case(CaseOverdue) != nil)
	})
}

// maxRenewals bounds the chain that one buyer's link can start.
const maxRenewals = 5

// Renewable reports whether the buyer may replace the order by themselves: it expired lately, and every payment
// of its chain is definitely over.
func (c Chain) Renewable(now time.Time) bool {
	o := c.Order
	return o.Reason == Expired && o.AtCheckout() && !o.Elsewhere() && o.ReplacedBy == "" && now.Sub(o.ExpiresAt) < ReplaceWithin && len(c.Others) < maxRenewals &&
		!o.mayHaveMoney() && !c.Unsettled() && !c.PaidElsewhere()
}

func first[T any](items []T, matches func(*T) bool) *T {
	for i := range items {
		if matches(&items[i]) {
			return &items[i]
		}
	}
	return nil
}
