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

// Run works until ctx ends, and then gives running jobs time to finish.
func (r *Runner) Run(ctx context.Context) error {
	listener, err := r.DB.Listener(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()

	workers := river.NewWorkers()
	for _, k := range kinds {
		k.register(workers, r)
	}
	client, err := river.NewClient(riverdatabasesql.NewWithPgxListener(r.DB.Queue, listener), &river.Config{
		Workers: workers,
		Queues: map[string]river.QueueConfig{
			queue.Providers: {MaxWorkers: 32}, queue.Webhooks: {MaxWorkers: 32}, queue.Local: {MaxWorkers: 8}, queue.Runs: {MaxWorkers: 2},
			string(queue.Events): {MaxWorkers: 16}, string(queue.Mail): {MaxWorkers: 4},
		},
		FetchCooldown: 10 * time.Millisecond, FetchPollInterval: 250 * time.Millisecond,
		JobTimeout: 45 * time.Second, RescueStuckJobsAfter: queue.Lease, SoftStopTimeout: 20 * time.Second,
		CompletedJobRetentionPeriod: 10 * time.Minute, DiscardedJobRetentionPeriod: 24 * time.Hour,
		Logger: slog.New(warnings{slog.Default().Handler()}),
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

// warnings passes on River's warnings and errors, and leaves out its running commentary.
type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}
