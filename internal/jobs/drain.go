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
		if err := r.sweep(ctx); err != nil {
			return err
		}
		if did, err := r.doQueued(ctx); err != nil || did == 0 {
			return err
		}
	}
}

// doQueued does the jobs that are queued now, and counts them.
func (r *Runner) doQueued(ctx context.Context) (int, error) {
	var queued []struct {
		Kind string          `json:"kind"`
		Args json.RawMessage `json:"args"`
	}
	err := r.DB.Read(ctx, &queued, `WITH taken AS (DELETE FROM river_job WHERE state = 'available' RETURNING id, kind, args)
		SELECT coalesce(json_agg(taken ORDER BY id), '[]') FROM taken`)
	if err != nil {
		return 0, fmt.Errorf("take queued jobs: %w", err)
	}
	for _, row := range queued {
		job, err := decoders[row.Kind](row.Args)
		if err == nil {
			err = r.do(ctx, job)
		}
		if err != nil {
			return 0, err
		}
	}
	return len(queued), nil
}

var decoders = map[string]func([]byte) (queue.Job, error){
	queue.Advance{}.Kind():      decode[queue.Advance],
	queue.Deliver{}.Kind():      decode[queue.Deliver],
	queue.Request{}.Kind():      decode[queue.Request],
	queue.Message{}.Kind():      decode[queue.Message],
	queue.Subscription{}.Kind(): decode[queue.Subscription],
	queue.Run{}.Kind():          decode[queue.Run],
	queue.Difference{}.Kind():   decode[queue.Difference],
}

func decode[J queue.Job](args []byte) (queue.Job, error) {
	var job J
	err := json.Unmarshal(args, &job)
	return job, err
}
