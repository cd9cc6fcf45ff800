package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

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

type source struct {
	// name is that in the function due_times.
	name, queue string
	claim       func(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error)
}

// sources are the tables that hold due times. Claiming moves a row's time on, so work that always
// fails goes to the back, and any number of sweepers can run.
var sources = []source{
	{"requests", queue.Providers, action.ClaimDue},
	{"orders", queue.Providers, transition.ClaimDue},
	{"differences", queue.Providers, reconcile.ClaimDue},
	{"subscriptions", queue.Providers, subscription.ClaimDue},
	{"resource", queue.Providers, fulfillment.ClaimDue(order.Resource)},
	{"runs", queue.Runs, action.ClaimRuns},
	{"credits", queue.Local, fulfillment.ClaimDue(order.Credits)},
	{"membership", queue.Local, fulfillment.ClaimDue(order.Membership)},
	{"webhook", queue.Webhooks, fulfillment.ClaimDue(order.Webhook)},
	{"webhook messages", string(queue.Events), notify.ClaimDue(queue.Events)},
	{"mail messages", string(queue.Mail), notify.ClaimDue(queue.Mail)},
}

// sweep queues what is due. A queue is only topped up, so a backlog stays in our tables.
func (r *Runner) sweep(ctx context.Context) error {
	var ready []string
	if err := r.DB.Read(ctx, &ready, "SELECT to_json(ARRAY(SELECT source FROM due_times() WHERE at <= ?))", r.DB.Now()); err != nil || len(ready) == 0 {
		return err
	}
	return r.DB.InTx(ctx, func(tx *postgres.Tx) error {
		var due []queue.Job
		for _, name := range ready {
			i := slices.IndexFunc(sources, func(s source) bool { return s.name == name })
			if i < 0 {
				slog.ErrorContext(ctx, "this program does not know what is due; upgrade it", "source", name)
				continue
			}
			source := sources[i]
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
