// Package fulfillment delivers each entitlement of a paid order once. It never touches the payment.
package fulfillment

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"time"

	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
)

// quickAttempts is how many failures make a delivery failed, with a case. The slow attempts still follow.
const quickAttempts = 4

// Plan creates the deliveries of a locked order that has just been paid, and their jobs.
func Plan(tx *postgres.Tx, o *order.Order) {
	for _, kind := range o.Kinds() {
		// Its first job is queued with it, so the sweeper need only step in if that is lost.
		d := order.Delivery{Kind: kind, Key: key(o, kind), State: order.DeliveryPending, NextAttemptAt: tx.Now.Add(queue.Lease)}
		o.Deliveries = append(o.Deliveries, d)
		tx.Write("CALL add_delivery(?, ?, ?, ?, ?)", o.ID, d.Kind, d.Key, d.State, d.NextAttemptAt)
		queue.Add(tx, queue.Deliver{OrderID: o.ID, Delivery: kind})
	}
}

// key comes from the order, so that a delivery which a restored database makes again has the id that the merchant knows.
func key(o *order.Order, kind order.DeliveryKind) string {
	sum := sha256.Sum256([]byte(o.Token + " " + string(kind)))
	return "msg_" + base32.StdEncoding.EncodeToString(sum[:])[:26]
}

// ClaimDue gives a function that leases due deliveries of one kind, oldest first.
func ClaimDue(kind order.DeliveryKind) func(context.Context, *postgres.Tx, int) ([]queue.Job, error) {
	return func(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
		return queue.Claim[queue.Deliver](ctx, tx, limit, `UPDATE deliveries SET next_attempt_at = ?1 WHERE kind = ?3 AND order_id = ANY (ARRAY(
			SELECT order_id FROM deliveries WHERE kind = ?3 AND next_attempt_at <= ?0 ORDER BY next_attempt_at LIMIT ?2 FOR UPDATE SKIP LOCKED))
			RETURNING order_id, kind, attempts`, kind)
	}
}

// Idle gives an Unavailable fault while an attempt is on its way to the merchant, since cancelling cannot stop it.
func Idle(o *order.Order, now time.Time) error {
	for _, d := range o.Deliveries {
		if d.Owed() && d.ClaimedUntil.After(now) {
			return fault.New(fault.Unavailable, "delivery_under_way")
		}
	}
	return nil
}

// Cancel withdraws all that a locked order still owes; no retry revives it.
func Cancel(tx *postgres.Tx, o *order.Order, actor string) {
	for _, kind := range o.Owed() {
		d := o.Delivery(kind)
		d.State, d.NextAttemptAt = order.DeliveryCancelled, time.Time{}
		orderdb.Append(tx, o.ID, order.Event{
			Kind: order.DeliveryWithdrawn, Source: order.By(actor), Actor: actor, Detail: order.Detail{Delivery: kind},
		})
		save(tx, o, d)
	}
}

// save writes a delivery, and keeps the order's case in step with it.
func save(tx *postgres.Tx, o *order.Order, d *order.Delivery) {
	tx.Write(`UPDATE deliveries SET state = ?, attempts = ?, last_error = ?, next_attempt_at = ?, claimed_until = ?, delivered_at = ?
		WHERE order_id = ? AND kind = ?`,
		d.State, d.Attempts, d.LastError, postgres.Time(d.NextAttemptAt), postgres.Time(d.ClaimedUntil), postgres.Time(d.DeliveredAt), o.ID, d.Kind)
	switch {
	case d.State == order.DeliveryFailed:
		cases.Open(tx, o, order.Case{Kind: order.CaseUndelivered, PaymentNo: o.PaidBy, Amount: o.Amount}, "")
	case len(o.Owed()) == 0:
		cases.Resolve(tx, o, order.CaseUndelivered, order.CauseGone)
	}
}
