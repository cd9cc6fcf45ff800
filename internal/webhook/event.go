package webhook

import (
	"time"

	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// Event is the body of a webhook about an order.
type Event = Envelope[Data]

// Envelope is the body of any webhook.
type Envelope[T any] struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	// Sequence rises with each event of an order. A fulfillment has none.
	Sequence int64 `json:"sequence,omitempty"`
	Data     T     `json:"data"`
}

// Body is the event as it is signed and sent.
func (e Envelope[T]) Body() []byte { return []byte(postgres.JSON(e)) }

// Data is the order that an event is about.
type Data struct {
	OrderNo string `json:"order_no"`
	UserID  string `json:"user_id"`
	SKU     string `json:"sku"`
	Version int    `json:"product_version"`
	money.Amount
	PaymentNo      string `json:"payment_no,omitempty"`
	Replaces       string `json:"replaces,omitempty"`
	SubscriptionNo string `json:"subscription_no,omitempty"`
	*Standing
}

// Standing is where the order stood when the event happened.
type Standing struct {
	State     order.State  `json:"state"`
	Reason    order.Reason `json:"reason,omitempty"`
	Received  int64        `json:"amount_received"`
	Refunded  int64        `json:"amount_refunded"`
	ExpiresAt time.Time    `json:"expires_at"`
}

// About gives the parts of an order that never change once it is paid.
func About(o *order.Order) Data {
	return Data{OrderNo: o.No, UserID: o.UserID, SKU: o.SKU, Version: o.Version, Amount: o.Amount, PaymentNo: o.PaidBy, Replaces: o.Replaces, SubscriptionNo: o.SubscriptionNo}
}

// Alert is the data of an alert's two webhooks.
type Alert struct {
	ID       int64  `json:"id"`
	Rule     string `json:"rule"`
	Provider string `json:"provider"`
	UserID   string `json:"user_id,omitempty"`
	// Value is the figure at which it fired: a percentage or a count, as the rule has it.
	Value      int64     `json:"value"`
	Threshold  int64     `json:"threshold"`
	FiredAt    time.Time `json:"fired_at"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	Text       string    `json:"text"`
}
