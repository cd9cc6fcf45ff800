package provider

import (
	"context"

	"paydesk/internal/order"
)

// Biller is a provider through which AI agents pay over HTTP 402. Its Query verifies the proof that a payment holds.
type Biller interface {
	Provider
	// AcceptBill gives an Invalid fault if the product cannot be billed for the resource.
	AcceptBill(p order.Product, resource string) error
	// Bill is the Payment-Needed header for a payment. It calls nobody, and is the same every time.
	Bill(o *order.Order, p *order.Payment) (string, error)
	// ReadProof reads a Payment-Proof header. Its error is an Invalid fault.
	ReadProof(header string) (Proof, error)
	// TradeOf is the trade that a proof's secret names; empty for none.
	TradeOf(secret string) string
	// Verify says paid, of the payment that the proof is for. Otherwise it names no payment, and says not found (no money has
	// come), closed, declined (the proof is no good) or unknown. again is set if an earlier call may have used the proof up.
	Verify(ctx context.Context, proof string, again bool) order.Evidence
	// Validation is the Payment-Validation header for a payment that succeeded.
	Validation(p *order.Payment) string
	// Confirm tells the provider that the resource was served. It gives the provider's code, and is safe to repeat.
	Confirm(ctx context.Context, p *order.Payment) (code string, err error)
}

// Proof is an agent's claim to have paid.
type Proof struct {
	TradeNo string
	// Secret is what Verify needs, and Hash is what its evidence gives as the reference.
	Secret, Hash string
}

// Offering finds the provider that has an ability, such as Biller.
func Offering[T Provider](providers []Provider) (found T, ok bool) {
	for _, p := range providers {
		if found, ok = p.(T); ok {
			break
		}
	}
	return found, ok
}
