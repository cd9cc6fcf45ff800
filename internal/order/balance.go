package order

import (
	"math/big"
	"slices"
	"time"

	"paydesk/internal/money"
)

// RefundState is where a refund stands.
type RefundState string

// The refund states. Pending and unknown ones count against what can be refunded.
const (
	RefundPending   RefundState = "pending"
	RefundSucceeded RefundState = "succeeded"
	RefundFailed    RefundState = "failed"
	RefundUnknown   RefundState = "unknown"
)

// Refund is money that we send back from one payment.
type Refund struct {
	// No is the request number that the provider is given, on every attempt.
	No        string      `json:"refund_no"`
	PaymentNo string      `json:"payment_no"`
	RequestID int64       `json:"request_id"`
	Amount    int64       `json:"amount"`
	State     RefundState `json:"state"`
	// Credits and Days were taken back from the user, and are restored if the refund fails.
	Credits  int64 `json:"credits"`
	Days     int   `json:"days"`
	Attempts int   `json:"attempts"`
	// Unsent counts the attempts that are known to have sent nothing. Accepted is set once the provider has taken one.
	Unsent   int  `json:"unsent"`
	Accepted bool `json:"accepted"`
	// Reference is the provider's own id of it, if it must be looked up by that.
	Reference string `json:"reference"`
	// Code is the provider's last result code.
	Code       string    `json:"code"`
	CreatedAt  time.Time `json:"created_at"`
	SentAt     time.Time `json:"sent_at"`
	NextAt     time.Time `json:"next_at"`
	FinishedAt time.Time `json:"finished_at"`
}

// Unfinished reports whether the refund's outcome is still open.
func (r Refund) Unfinished() bool { return r.State == RefundPending || r.State == RefundUnknown }

// Refund finds one of our refunds by number, or gives nil.
func (o *Order) Refund(no string) *Refund {
	return first(o.Refunds, func(r *Refund) bool { return r.No == no })
}

// RefundIn finds a refund in the state, or gives nil.
func (o *Order) RefundIn(state RefundState) *Refund {
	return first(o.Refunds, func(r *Refund) bool { return r.State == state })
}

// Refunding reports whether any refund is unfinished.
func (o *Order) Refunding() bool { return slices.ContainsFunc(o.Refunds, Refund.Unfinished) }

func (o *Order) refunds(p *Payment, states ...RefundState) (sum int64) {
	for _, r := range o.Refunds {
		if r.PaymentNo == p.No && slices.Contains(states, r.State) {
			sum += r.Amount
		}
	}
	return sum
}

// Returning is what is on its way back from a payment.
func (o *Order) Returning(p *Payment) int64 { return o.refunds(p, RefundPending, RefundUnknown) }

// Outside is what was refunded of a payment past Paydesk. While one of ours is unfinished, it may be too high.
func (o *Order) Outside(p *Payment) int64 {
	return max(p.Outside, p.ForeignTotal-o.refunds(p, RefundSucceeded))
}

// Returned is what has gone back from a payment, by us or outside.
func (o *Order) Returned(p *Payment) int64 { return o.refunds(p, RefundSucceeded) + o.Outside(p) }

// Refundable is what a new refund of a payment may be at most.
func (o *Order) Refundable(p *Payment) int64 { return max(0, o.held(p)-o.Returning(p)) }

func (o *Order) held(p *Payment) int64 {
	if p.State != PaymentSucceeded {
		return 0
	}
	return max(0, p.Amount-o.Returned(p))
}

func (o *Order) total(of func(*Payment) int64) (sum int64) {
	for i := range o.Payments {
		sum += of(&o.Payments[i])
	}
	return sum
}

// Received is the sum of the payments that succeeded.
func (o *Order) Received() money.Amount {
	return o.Sum(o.total(func(p *Payment) int64 {
		if p.State == PaymentSucceeded {
			return p.Amount
		}
		return 0
	}))
}

// Refunded is the sum that went back to the buyer.
func (o *Order) Refunded() money.Amount { return o.Sum(o.total(o.Returned)) }

// Held is what the buyer has paid and not had back.
func (o *Order) Held() int64 { return o.total(o.held) }

// Extra is the part of Held that bought nothing.
func (o *Order) Extra() int64 {
	if bought := o.Payment(o.PaidBy); bought != nil {
		return o.Held() - o.held(bought)
	}
	return o.Held()
}

// RefundablePayments lists the payments with money left, those that bought nothing first.
func (o *Order) RefundablePayments() (payments []*Payment) {
	for i := range o.Payments {
		switch p := &o.Payments[i]; {
		case o.Refundable(p) == 0:
		case p.No == o.PaidBy:
			payments = append(payments, p)
		default:
			payments = slices.Insert(payments, 0, p)
		}
	}
	return payments
}

// Share is the part of a whole that a refund of amount stands for, after earlier was refunded of the same
// payment. It rounds in the buyer's favour, and the shares of a full refund add up to the whole.
func Share(whole int64, p *Payment, earlier, amount int64) int64 {
	upTo := func(refunded int64) int64 {
		product := new(big.Int).Mul(big.NewInt(whole), big.NewInt(refunded))
		return product.Div(product, big.NewInt(p.Amount)).Int64()
	}
	return upTo(earlier+amount) - upTo(earlier)
}
