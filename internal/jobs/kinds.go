package jobs

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"

	"github.com/riverqueue/river"

	"paydesk/internal/gate"
	"paydesk/internal/queue"
)

var kinds = []kind{
	kindOf(func(ctx context.Context, r *Runner, j queue.Advance) error {
		return r.Transitions.Advance(ctx, j.OrderID)
	}),
	kindOf(func(ctx context.Context, r *Runner, j queue.Deliver) error { return r.Deliveries.Deliver(ctx, j) }),
	kindOf(func(ctx context.Context, r *Runner, j queue.Request) error { return r.Actions.Advance(ctx, j.ID) }),
	kindOf(func(ctx context.Context, r *Runner, j queue.Run) error { return r.Actions.Work(ctx, j.ID) }),
	kindOf(func(ctx context.Context, r *Runner, j queue.Message) error { return r.Messages.Send(ctx, j) }),
	kindOf(func(ctx context.Context, r *Runner, j queue.Difference) error { return r.Bills.Check(ctx, j) }),
	kindOf(func(ctx context.Context, r *Runner, j queue.Subscription) error {
		return r.Subscriptions.Advance(ctx, j.No)
	}),
}

type kind struct {
	name     string
	do       func(context.Context, *Runner, queue.Job) error
	decode   func(args []byte) (queue.Job, error)
	register func(*river.Workers, *Runner)
}

func kindOf[J queue.Job](work func(context.Context, *Runner, J) error) kind {
	var blank J
	k := kind{name: blank.Kind()}
	k.do = func(ctx context.Context, r *Runner, job queue.Job) error {
		return work(gate.InBackground(ctx), r, job.(J))
	}
	k.decode = func(args []byte) (queue.Job, error) {
		var job J
		err := json.Unmarshal(args, &job)
		return job, err
	}
	k.register = func(workers *river.Workers, r *Runner) {
		river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[J]) error {
			err := k.do(ctx, r, job.Args)
			if err != nil {
				slog.ErrorContext(ctx, "job failed; the sweeper will queue it again", "kind", job.Kind, "error", err)
			}
			return err
		}))
	}
	return k
}

func kindNamed(name string) kind {
	return kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })]
}

// Do does one job.
func (r *Runner) Do(ctx context.Context, job queue.Job) error {
	return kindNamed(job.Kind()).do(ctx, r, job)
}
