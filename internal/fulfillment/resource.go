package fulfillment

import (
	"cmp"
	"context"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
	"paydesk/internal/webhook"
)

// Collect clears the merchant to serve a locked order's resource, once, and queues the job that tells the provider.
// requestID is the merchant's, if it gave one: with the same one, this is a repeat and fresh is false.
func Collect(tx *postgres.Tx, o *order.Order, requestID, actor string) (fresh bool, err error) {
	d := o.Delivery(order.Resource)
	switch {
	case o.Uncollected():
	case d != nil && requestID != "" && d.CollectedBy == requestID:
		return false, nil
	default:
		return false, fault.New(fault.Conflict, "proof_used", o.No)
	}
	d.CollectedAt, d.CollectedBy, d.NextAttemptAt, d.LastError = tx.Now, requestID, tx.Now.Add(queue.Lease), ""
	tx.Write("UPDATE deliveries SET collected_at = ?, collected_by = ?, next_attempt_at = ?, last_error = '' WHERE order_id = ? AND kind = ?", d.CollectedAt, requestID, d.NextAttemptAt, o.ID, d.Kind)
	orderdb.Append(tx, o.ID, order.Event{Kind: order.DeliveryCollected, Source: order.FromMerchant, Actor: actor})
	queue.Add(tx, queue.Deliver{OrderID: o.ID, Delivery: d.Kind, Attempts: d.Attempts})
	return true, nil
}

// confirm tells the provider that the resource was served, and never before it was.
func (s *Service) confirm(ctx context.Context, o *order.Order) (result webhook.Result) {
	p := o.Payment(o.PaidBy)
	biller, ok := provider.Offering[provider.Biller](s.providers)
	switch {
	case o.Uncollected():
		return webhook.Result{Problem: "the agent has not come back with its proof"}
	case !ok || biller.Account() != p.Account:
		return webhook.Result{Problem: "this server is not set up for the payment's merchant account"}
	}
	var err error
	held := s.gate.Call(ctx, p.Provider, p.No, func() bool {
		result.Code, err = biller.Confirm(ctx, p)
		return provider.Answered(err)
	})
	if err = cmp.Or(held, err); err != nil {
		result.Problem = err.Error()
	}
	return result
}
