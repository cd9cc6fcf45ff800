package jobs

import (
	"context"
	"fmt"

	"paydesk/internal/action"
	"paydesk/internal/fulfillment"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
	"paydesk/internal/reconcile"
	"paydesk/internal/subscription"
	"paydesk/internal/transition"
)

// SweepSize is the most that one sweep takes from one source.
const SweepSize = 200

// sources are the tables that hold due times. Claiming moves a row's time on, so work that always
// fails goes to the back, and any number of sweepers can run.
var sources = []struct {
	queue string
	claim func(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error)
}{
	{queue.Providers, action.ClaimDue},
	{queue.Providers, transition.ClaimDue},
	{queue.Providers, reconcile.ClaimDue},
	{queue.Providers, subscription.ClaimDue},
	{queue.Providers, fulfillment.ClaimDue(order.Resource)},
	{queue.Runs, action.ClaimRuns},
	{queue.Local, fulfillment.ClaimDue(order.Credits)},
	{queue.Local, fulfillment.ClaimDue(order.Membership)},
	{queue.Webhooks, fulfillment.ClaimDue(order.Webhook)},
	{string(queue.Events), notify.ClaimDue(queue.Events)},
	{string(queue.Mail), notify.ClaimDue(queue.Mail)},
}

// sweep queues what is due. A backlog stays in our tables, where it is not queued twice.
func (r *Runner) sweep(ctx context.Context) error {
	var anyDue bool
	if err := r.DB.Read(ctx, &anyDue, "SELECT to_json(coalesce(next_due() <= ?, false))", r.DB.Now()); err != nil || !anyDue {
		return err
	}
	return r.DB.InTx(ctx, func(tx *postgres.Tx) error {
		var due []queue.Job
		for _, source := range sources {
			var waiting int
			err := tx.Read(ctx, &waiting, "SELECT to_json(count(*)) FROM (SELECT FROM river_job WHERE state = 'available' AND queue = ? LIMIT ?) j",
				source.queue, SweepSize)
			if err != nil {
				return fmt.Errorf("measure the queue: %w", err)
			}
			jobs, err := source.claim(ctx, tx, SweepSize-waiting)
			if err != nil {
				return fmt.Errorf("claim due work: %w", err)
			}
			due = append(due, jobs...)
		}
		queue.AddBehind(tx, due...)
		return nil
	})
}
