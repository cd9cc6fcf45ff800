package jobs

import (
	"context"
	"encoding/json"
	"fmt"

	"paydesk/internal/queue"
)

// Drain sweeps and does every queued job in this goroutine, until none is due. It stands in for Run
// where the caller moves the clock and must know when the work is done: the demo's past, and tests.
func (r *Runner) Drain(ctx context.Context) error {
	for {
		jobs, err := r.Take(ctx)
		if err != nil || len(jobs) == 0 {
			return err
		}
		for _, job := range jobs {
			if err := r.Do(ctx, job); err != nil {
				return err
			}
		}
	}
}

// Take sweeps, and empties the queue into the caller's hands.
func (r *Runner) Take(ctx context.Context) (jobs []queue.Job, err error) {
	if err := r.sweep(ctx); err != nil {
		return nil, err
	}
	var queued []struct {
		Kind string          `json:"kind"`
		Args json.RawMessage `json:"args"`
	}
	err = r.DB.Read(ctx, &queued, `WITH taken AS (DELETE FROM river_job WHERE state = 'available' RETURNING id, kind, args)
		SELECT coalesce(json_agg(taken ORDER BY id), '[]') FROM taken`)
	if err != nil {
		return nil, fmt.Errorf("take queued jobs: %w", err)
	}
	for _, row := range queued {
		job, err := kindNamed(row.Kind).decode(row.Args)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}
