// Package provider is what the transition service needs of a payment provider.
package provider

import (
	"context"
	"strings"
	"time"

	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// Timeout is the longest that one method of a provider takes.
const Timeout = 8 * time.Second

// Provider turns one provider's protocol into evidence. Its calls return no error: whatever goes
// wrong is evidence that says unknown.
type Provider interface {
	Name() string
	// Account identifies the merchant account that payments are bound to.
	Account() string
	// Offers lists the ways to pay.
	Offers() []Offer
	// Accept gives an Invalid fault if the provider cannot take the amount.
	Accept(amount money.Amount) error
	// Deadline is the provider-side expiry for a payment that starts now, of an order that expires then.
	Deadline(now, orderExpiry time.Time) time.Time
	// PayURL is where the buyer pays; empty if there is no such place, or none yet. It calls nobody.
	PayURL(o *order.Order, p *order.Payment, links Links) (string, error)

	Query(ctx context.Context, p *order.Payment) order.Evidence
	// Close stops a payment that is waiting or unsent. It says closed, not found, or unknown.
	Close(ctx context.Context, p *order.Payment) order.Evidence

	// Refund says refunded, declined or unknown. Sending the same number again never refunds twice.
	Refund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence
	// QueryRefund says refunded, declined, not found or unknown.
	QueryRefund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence

	// ReadNotice reads the body of a callback: as evidence if it is signed, else as a hint. Its error is a Rejection.
	ReadNotice(body []byte) (order.Evidence, error)
	// Answer is the body that tells the provider whether a notice was stored.
	Answer(stored bool) string
}

// Starter is a provider that must be called before the buyer can pay. Its payments begin queued.
type Starter interface {
	Provider
	// Start makes the next call. If it says unsent, with a new reference, that is stored and Start is called again.
	// After unknown it is called again only once a query has said unsent.
	Start(ctx context.Context, o *order.Order, p *order.Payment, links Links) order.Evidence
}

// Device is what a buyer pays on.
type Device int

// The devices. The zero value stands for both.
const (
	Computer Device = iota + 1
	Phone
)

// Offer is a way to pay, with what a checkout must know of it.
type Offer struct {
	order.Method
	// Only is set if the method suits one kind of device.
	Only Device
	// ReadPhone is set if the buyer approves in an app, and not at a cashier. It puts a typed number in the
	// provider's form, or gives an Invalid fault. With no number, the payment's link opens the app.
	ReadPhone func(typed string) (string, error)
}

// Links are our addresses for one payment.
type Links struct {
	// Notify takes signed notices. Hint is secret, and takes unsigned ones.
	Notify, Hint string
	Return       string
	Checkout     string
}

// Why a notice is rejected.
const (
	Malformed    = "malformed"
	Unsigned     = "unsigned"
	BadSignature = "bad_signature"
	NotANotice   = "not_a_notice"
	WrongAddress = "wrong_address"
)

// Rejection is a notice that cannot be trusted, with what it claims.
type Rejection struct{ Reason, PaymentNo, Digest string }

func (r Rejection) Error() string { return r.Reason }

// Clean makes a provider's text fit to store on one line.
func Clean(value string) string { return strings.ReplaceAll(postgres.Excerpt(value, 200), "\n", " ") }

// ReadTime is the zero time for a text that is none, or a placeholder such as the year 0, which the database would refuse.
func ReadTime(layout, text string, zone *time.Location) time.Time {
	at, _ := time.ParseInLocation(layout, text, zone)
	if at.Year() < 2000 || at.Year() > 2999 {
		return time.Time{}
	}
	return at
}
