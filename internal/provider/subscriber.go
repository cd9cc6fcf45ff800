package provider

import (
	"context"
	"errors"
	"time"

	"paydesk/internal/order"
)

// Subscriber is a provider that renews subscriptions by itself. An error from one of its calls means that the
// outcome is unknown, unless it is a Refusal.
type Subscriber interface {
	Provider
	// AcceptPlan gives an Invalid fault if the product cannot be subscribed to.
	AcceptPlan(p order.Product) error
	// CreatePlan and CreateCustomer give the provider's ids. Making one twice does no harm.
	CreatePlan(ctx context.Context, p order.Product) (string, error)
	CreateCustomer(ctx context.Context, userID, email string) (string, error)
	// Subscribe is not idempotent: after an unknown outcome, Look first.
	Subscribe(ctx context.Context, a Agreement) (Signup, error)
	// Look finds a subscription by its reference, or else by our number. The standing is zero if there is none.
	Look(ctx context.Context, a Agreement) (Standing, error)
	// Movements lists the money that moved in a stretch of up to 30 days.
	Movements(ctx context.Context, a Agreement, since, until time.Time) (Movements, error)
	// FindRefund says what has come of one batch of refunds.
	FindRefund(ctx context.Context, batch string) (Movements, error)
	// Cancel never refunds. In grace, one for the period's end takes effect at once.
	Cancel(ctx context.Context, a Agreement, atPeriodEnd bool) error
	// ReadMessage reads a callback about a subscription, and gives nil for any other. Its error is a Rejection.
	ReadMessage(body []byte) (*Message, error)
}

// Refusal is a provider's definite no.
type Refusal struct{ Code, Text string }

func (r Refusal) Error() string { return r.Code + ": " + r.Text }

// Agreement names a subscription to its provider.
type Agreement struct {
	No, Reference, Customer, Plan, Title string
	GraceDays                            int
}

// Signup is where the buyer agrees and makes the first payment.
type Signup struct {
	Reference, URL, AppURL string
	Until                  time.Time
}

// SubscriptionState is where a subscription stands. The names are stored.
type SubscriptionState string

// The states. Expired is a sign-up that was never completed.
const (
	Pending   SubscriptionState = "pending"
	Trialing  SubscriptionState = "trialing"
	Active    SubscriptionState = "active"
	PastDue   SubscriptionState = "past_due"
	Cancelled SubscriptionState = "cancelled"
	Expired   SubscriptionState = "expired"
)

// Running reports whether the provider may charge again.
func (s SubscriptionState) Running() bool { return s == Trialing || s == Active || s == PastDue }

// Standing is a subscription as its provider sees it. What it does not say is zero.
type Standing struct {
	No, Reference                    string
	State                            SubscriptionState
	PeriodStart, PeriodEnd, GraceEnd time.Time
	// Ending is set if it is booked to end with this period.
	Ending bool
	Plan   string
	// NextPrice is that of a plan that is booked for the next period.
	Price, NextPrice int64
}

// Charge is money that the provider took. Its evidence says paid, or unknown if a query must confirm it.
type Charge struct {
	order.Evidence
	// ForChange is set if it paid for a change of plan, and not for a period.
	ForChange bool
}

// Repayment is money that has gone back from one charge. Batch is the provider's id of the refund.
type Repayment struct {
	TradeNo   string `json:"trade_no"`
	Batch     string `json:"batch"`
	RequestNo string `json:"request_no"`
	Amount    int64  `json:"amount"`
}

// Movements are charges and refunds. Unfinished is a batch of refunds whose outcome is still open.
type Movements struct {
	Charges    []Charge
	Repayments []Repayment
	Unfinished string
}

// Message is a signed callback. One about refunds alone has no standing.
type Message struct {
	// Key is the same for every copy.
	Key, Account, Code, Digest string
	Change                     order.EventKind
	At                         time.Time
	Standing
	Movements
	// Refunding is what a cancellation has started to give back.
	Refunding int64
	// Free is set if a period began that cost nothing.
	Free bool
}

// Answered reports whether a call that ended so had reached the provider.
func Answered(err error) bool {
	_, refused := errors.AsType[Refusal](err)
	return err == nil || refused
}
