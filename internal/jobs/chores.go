package jobs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/cases"
	"paydesk/internal/health"
	"paydesk/internal/staff"
)

// A failure tends to last until someone acts, so it is logged only now and then.
const complainEvery = time.Minute

// chore is what every worker process does over and over. Each has its own goroutine, so a long one delays no payment.
type chore struct {
	every     time.Duration
	complaint string
	do        func(context.Context) error
}

func (r *Runner) chores() []chore {
	host, _ := os.Hostname()
	worker := fmt.Sprint(host, " ", os.Getpid())
	return []chore{
		{500 * time.Millisecond, "sweep failed", r.sweep},
		{time.Second, "the audit log was not sealed", r.Sealer.Tick},
		{health.TickEvery, "the heartbeat was not stored", func(ctx context.Context) error { return r.Monitor.Beat(ctx, worker) }},
		{health.TickEvery, "health was not counted", r.Monitor.Tick},
		{time.Minute, "the queues were not summed", func(ctx context.Context) error { return cases.Fold(ctx, r.DB) }},
		{time.Minute, "a bill was not fetched", r.Bills.FetchDue},
		{10 * time.Minute, "tidying failed", func(ctx context.Context) error {
			return errors.Join(staff.Purge(ctx, r.DB), audit.ForgetLooks(ctx, r.DB), health.Purge(ctx, r.DB))
		}},
	}
}

func (c chore) repeat(ctx context.Context) {
	ticks := time.NewTicker(c.every)
	defer ticks.Stop()
	var complained time.Time
	for {
		if err := c.do(ctx); err != nil && ctx.Err() == nil && time.Since(complained) >= complainEvery {
			complained = time.Now()
			slog.ErrorContext(ctx, c.complaint, "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
	}
}
