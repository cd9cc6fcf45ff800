package jobs

import (
	"context"
	"log/slog"
	"time"
)

const (
	sealEvery = time.Second
	// A refusal lasts until someone acts, so it is logged only now and then.
	complainEvery = time.Minute
)

// sealUntilDone runs beside the sweeper, so that a long seal delays no payment.
func (r *Runner) sealUntilDone(ctx context.Context) {
	ticks := time.NewTicker(sealEvery)
	defer ticks.Stop()
	var complained time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
		if err := r.Sealer.Tick(ctx); err != nil && ctx.Err() == nil && time.Since(complained) >= complainEvery {
			complained = time.Now()
			slog.ErrorContext(ctx, "the audit log was not sealed", "error", err)
		}
	}
}
