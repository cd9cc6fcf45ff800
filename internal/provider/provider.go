// Package provider is what the transition service needs of a payment provider.
package provider

import (
	"context"
	"time"

	"paydesk/internal/money"
	"paydesk/internal/order"
)

// Timeout is the longest that one call to a provider takes.
const Timeout = 8 * time.Second

// Provider turns one provider's protocol into evidence. Its calls return no error: whatever goes
// wrong is evidence that says unknown.
type Provider interface {
	Name() string
	// Account identifies the merchant account that payments are bound to.
	Account() string
	// Methods lists the ways to pay.
	Methods() []order.Method
	// Accept gives an Invalid fault if the provider cannot take the amount.
	Accept(amount money.Amount) error
	// Deadline is the provider-side expiry for a payment that starts now, of an order that expires then.
	Deadline(now, orderExpiry time.Time) time.Time
	// PayURL is where the buyer pays. It is the same each time for the same payment.
	PayURL(o *order.Order, p *order.Payment, links Links) (string, error)

	Query(ctx context.Context, p *order.Payment) order.Evidence
	// Close stops a waiting payment. It says closed, not found, or unknown.
	Close(ctx context.Context, p *order.Payment) order.Evidence

	// Refund says refunded, declined or unknown. Sending the same number again never refunds twice.
	Refund(ctx context.Context, p *order.Payment, refundNo string, amount money.Amount) order.Evidence
	// QueryRefund says refunded, not found or unknown.
	QueryRefund(ctx context.Context, p *order.Payment, refundNo string, amount money.Amount) order.Evidence

	// ReadNotice verifies the body of a callback. Its error is a Rejection.
	ReadNotice(body []byte) (order.Evidence, error)
	// Answer is the body that tells the provider whether a notice was stored.
	Answer(stored bool) string
}

// Links are our addresses for one payment.
type Links struct {
	Notify   string
	Return   string
	Checkout string
}

// Why a notice is rejected.
const (
	Malformed    = "malformed"
	Unsigned     = "unsigned"
	BadSignature = "bad_signature"
	NotANotice   = "not_a_notice"
)

// Rejection is a notice that cannot be trusted, with what it claims.
type Rejection struct{ Reason, PaymentNo, Digest string }

func (r Rejection) Error() string { return r.Reason }
