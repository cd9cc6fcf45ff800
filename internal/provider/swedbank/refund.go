package swedbank

import (
	"context"
	"errors"
	"time"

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

// notSent is why a request was never made. It wraps nothing: the refusal of a read before it is no refusal of its own.
type notSent struct{ why string }

func (n notSent) Error() string { return "not sent: " + n.why }

func sentBefore(r *order.Refund) bool { return r.Attempts-1 > r.Unsent }

// pendingLimit is past the 3 days that an accepted reversal may stay pending.
const pendingLimit = 4 * 24 * time.Hour

func (x exchange) pending() order.Evidence {
	e := x.unknown(errors.New("the reversal was accepted, but is not listed yet"))
	e.Reached = true
	return e
}

// Refund implements provider.Provider.
func (c *Client) Refund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	return c.with(ctx, p, func(a api, x exchange) order.Evidence {
		e, err := a.reverse(r)
		if err != nil && !refused(err) {
			e = x.unknown(err)
			_, e.Unsent = errors.AsType[notSent](err)
			return e
		}
		if err != nil || e.Signal == order.SaysNotFound {
			e = x.findReversal(a, r)
		}
		switch {
		case e.Signal != order.SaysNotFound:
		case err == nil:
			e = x.pending()
		case sentBefore(r):
			// What a repeated reference is answered is not documented, so this may be the refusal of a duplicate.
			e = x.unknown(err)
		default:
			e = x.failed(err)
		}
		e.Accepted = err == nil
		return e
	})
}

// QueryRefund implements provider.Provider.
func (c *Client) QueryRefund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	return c.with(ctx, p, func(a api, x exchange) order.Evidence {
		e := x.findReversal(a, r)
		if e.Signal == order.SaysNotFound && r.Accepted && r.SentAt.Sub(r.CreatedAt) < pendingLimit {
			return x.pending()
		}
		return e
	})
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
			e.Problem, e.Reached = "the reversal is not completed for this amount", true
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
