package swedbank

import (
	"context"
	"errors"

	"paydesk/internal/order"
	"paydesk/internal/provider"
)

type reversal struct {
	Transaction struct {
		sum
		Description string `json:"description"`
		// Reference is the only guard against a second reversal, so every attempt sends the same one.
		Reference string `json:"payeeReference"`
	} `json:"transaction"`
}

func newReversal(r *order.Refund) (body reversal) {
	body.Transaction.Amount, body.Transaction.Description, body.Transaction.Reference = r.Amount, "Refund", r.No
	return body
}

// Refund implements provider.Provider.
func (c *Client) Refund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	return c.with(ctx, p, func(a api, x exchange) order.Evidence {
		e, err := a.reverse(r)
		switch {
		case err != nil && !refused(err):
			return x.unknown(err)
		case err == nil && e.Signal != order.SaysNotFound:
			return e
		}
		if e = x.findReversal(a, r); e.Signal != order.SaysNotFound {
			return e
		}
		switch {
		case err == nil:
			return x.unknown(errors.New("the reversal was accepted, but is not listed yet"))
		case r.Attempts > 1:
			// What a repeated reference is answered is not documented, so this may be the refusal of a duplicate.
			return x.unknown(err)
		}
		return x.failed(err)
	})
}

// QueryRefund implements provider.Provider.
func (c *Client) QueryRefund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	return c.with(ctx, p, func(a api, x exchange) order.Evidence { return x.findReversal(a, r) })
}

func (x exchange) findReversal(a api, r *order.Refund) order.Evidence {
	all, err := a.reversals()
	if err != nil {
		return x.unknown(err)
	}
	e := x.judgeReversal(r, all)
	e.Refunded = total(all)
	return e
}

// judgeReversal goes by the transactions that carry the refund's number. Only a completed one is a refund.
func (x exchange) judgeReversal(r *order.Refund, all []transaction) order.Evidence {
	e := x.says(order.SaysNotFound, "")
	for _, t := range all {
		if t.PayeeReference != r.No || (t.State == failed && e.Signal != order.SaysNotFound) {
			continue
		}
		e = x.says(order.SaysUnknown, t.State)
		switch e.Digest = digest("payeeReference", r.No, "transaction", t.String()); {
		case t.State == completed && t.Amount == r.Amount:
			e.Signal, e.ProviderAt = order.SaysRefunded, readTime(t.Updated)
			return e
		case t.State == failed:
			e.Signal, e.Code = order.SaysDeclined, provider.Clean(t.failure())
		default:
			e.Problem = "the reversal is not completed for this amount"
		}
	}
	return e
}

// withRefunds adds the running total of refunds to evidence that says paid. That is how one made elsewhere is seen.
func (x exchange) withRefunds(a api, paid order.Evidence) order.Evidence {
	all, err := a.reversals()
	if err != nil && x.p.State == order.PaymentSucceeded && !refused(err) {
		return x.unknown(err) // The total is all that this query could add.
	}
	paid.Refunded = total(all)
	return paid
}

func total(reversals []transaction) (minor int64) {
	for _, t := range reversals {
		if t.State == completed {
			minor += t.Amount
		}
	}
	return minor
}
