// Package jobs runs the background work: thin River workers, and the sweeper that feeds them.
package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"

	"paydesk/internal/action"
	"paydesk/internal/audit"
	"paydesk/internal/fulfillment"
	"paydesk/internal/gate"
	"paydesk/internal/health"
	"paydesk/internal/notify"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
	"paydesk/internal/reconcile"
	"paydesk/internal/subscription"
	"paydesk/internal/transition"
)

// Runner does the jobs.
type Runner struct {
	DB            *postgres.DB
	Transitions   *transition.Service
	Deliveries    *fulfillment.Service
	Actions       *action.Service
	Messages      *notify.Service
	Sealer        *audit.Sealer
	Monitor       *health.Monitor
	Bills         *reconcile.Service
	Subscriptions *subscription.Service
}

// Do does one job.
func (r *Runner) Do(ctx context.Context, job queue.Job) error {
	ctx = gate.InBackground(ctx)
	switch job := job.(type) {
	case queue.Run:
		return r.Actions.Work(ctx, job.ID)
	case queue.Difference:
		return r.Bills.Check(ctx, job)
	case queue.Subscription:
		return r.Subscriptions.Advance(ctx, job.No)
	case queue.Advance:
		return r.Transitions.Advance(ctx, job.OrderID)
	case queue.Deliver:
		return r.Deliveries.Deliver(ctx, job)
	case queue.Message:
		return r.Messages.Send(ctx, job)
	case queue.Request:
		return r.Actions.Advance(ctx, job.ID)
	}
	return fmt.Errorf("no worker for %s", job.Kind())
}

func register[J queue.Job](workers *river.Workers, r *Runner) {
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[J]) error {
		err := r.Do(ctx, job.Args)
		if err != nil {
			slog.ErrorContext(ctx, "job failed; the sweeper will queue it again", "kind", job.Kind, "error", err)
		}
		return err
	}))
}

// Run works until ctx ends, and then gives running jobs time to finish.
func (r *Runner) Run(ctx context.Context) error {
	listener, err := r.DB.Listener(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()

	workers := river.NewWorkers()
	register[queue.Advance](workers, r)
	register[queue.Deliver](workers, r)
	register[queue.Request](workers, r)
	register[queue.Message](workers, r)
	register[queue.Subscription](workers, r)
	register[queue.Run](workers, r)
	register[queue.Difference](workers, r)
	client, err := river.NewClient(riverdatabasesql.NewWithPgxListener(r.DB.Queue, listener), &river.Config{
		Workers: workers,
		Queues: map[string]river.QueueConfig{
			queue.Providers: {MaxWorkers: 32}, queue.Webhooks: {MaxWorkers: 32}, queue.Local: {MaxWorkers: 8}, queue.Runs: {MaxWorkers: 2},
			string(queue.Events): {MaxWorkers: 16}, string(queue.Mail): {MaxWorkers: 4},
		},
		FetchCooldown: 10 * time.Millisecond, FetchPollInterval: 250 * time.Millisecond,
		JobTimeout: 45 * time.Second, RescueStuckJobsAfter: queue.Lease, SoftStopTimeout: 20 * time.Second,
		CompletedJobRetentionPeriod: 10 * time.Minute, DiscardedJobRetentionPeriod: 24 * time.Hour,
		Logger: queue.Logger(),
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("start the workers: %w", err)
	}
	if err == nil {
		var chores sync.WaitGroup
		for _, c := range r.chores() {
			chores.Go(func() { c.repeat(ctx) })
		}
		chores.Wait()
		<-client.Stopped()
	}
	return nil
}
