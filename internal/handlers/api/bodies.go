package api

import (
	"time"

	"paydesk/internal/order"
)

type orderBody struct {
	OrderNo        string         `json:"order_no"`
	UserID         string         `json:"user_id"`
	SKU            string         `json:"sku"`
	Name           string         `json:"name"`
	ProductVersion int            `json:"product_version"`
	State          order.State    `json:"state"`
	Reason         order.Reason   `json:"reason,omitempty"`
	Amount         int64          `json:"amount"`
	Currency       string         `json:"currency"`
	AmountReceived int64          `json:"amount_received"`
	AmountRefunded int64          `json:"amount_refunded"`
	CheckoutURL    string         `json:"checkout_url"`
	Replaces       string         `json:"replaces,omitempty"`
	ReplacedBy     string         `json:"replaced_by,omitempty"`
	SubscriptionNo string         `json:"subscription_no,omitempty"`
	CreatedAt      *time.Time     `json:"created_at"`
	ExpiresAt      *time.Time     `json:"expires_at"`
	PaidAt         *time.Time     `json:"paid_at"`
	Payments       []paymentBody  `json:"payments"`
	Refunds        []refundBody   `json:"refunds"`
	Deliveries     []deliveryBody `json:"deliveries"`
}

type orderListBody struct {
	Orders     []orderBody `json:"orders"`
	NextCursor *string     `json:"next_cursor"`
}

type paymentBody struct {
	PaymentNo string `json:"payment_no"`
	order.Method
	State   order.PaymentState `json:"state"`
	TradeNo string             `json:"provider_trade_no,omitempty"`
	Failure string             `json:"failure_code,omitempty"`
	PayURL  string             `json:"pay_url,omitempty"`
}

type refundBody struct {
	RefundNo  string            `json:"refund_no"`
	PaymentNo string            `json:"payment_no"`
	Amount    int64             `json:"amount"`
	State     order.RefundState `json:"state"`
}

type deliveryBody struct {
	Kind  order.DeliveryKind  `json:"kind"`
	State order.DeliveryState `json:"state"`
}

type balanceBody struct {
	UserID      string     `json:"user_id"`
	Credits     int64      `json:"credits"`
	Held        int64      `json:"held"`
	Available   int64      `json:"available"`
	MemberUntil *time.Time `json:"member_until"`
	GraceUntil  *time.Time `json:"grace_until"`
	Member      bool       `json:"member"`
}

func (a api) orderBody(o *order.Order) orderBody {
	body := orderBody{
		OrderNo: o.No, UserID: o.UserID, SKU: o.SKU, Name: o.Name, ProductVersion: o.Version, State: o.State, Reason: o.Reason,
		Amount: o.Minor, Currency: o.Currency, AmountReceived: o.Received().Minor, AmountRefunded: o.Refunded().Minor, CheckoutURL: a.Transitions.CheckoutURL(o),
		Replaces: o.Replaces, CreatedAt: instant(o.CreatedAt), ExpiresAt: instant(o.ExpiresAt), PaidAt: instant(o.PaidAt),
		ReplacedBy: o.ReplacedBy, SubscriptionNo: o.SubscriptionNo, Payments: []paymentBody{}, Refunds: []refundBody{}, Deliveries: []deliveryBody{},
	}
	for _, p := range o.Payments {
		payment := newPaymentBody(p)
		if p.Live() && o.Payable(a.DB.Now()) {
			payment.PayURL = p.PayURL
		}
		body.Payments = append(body.Payments, payment)
	}
	for _, r := range o.Refunds {
		body.Refunds = append(body.Refunds, refundBody{RefundNo: r.No, PaymentNo: r.PaymentNo, Amount: r.Amount, State: r.State})
	}
	for _, d := range o.Deliveries {
		body.Deliveries = append(body.Deliveries, deliveryBody{Kind: d.Kind, State: d.State})
	}
	return body
}

func newPaymentBody(p order.Payment) paymentBody {
	return paymentBody{PaymentNo: p.No, Method: p.Method, State: p.State, TradeNo: p.TradeNo, Failure: p.Failure}
}

// instant is a time in whole seconds and UTC, or null.
func instant(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Truncate(time.Second))
}
