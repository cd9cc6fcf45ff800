package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"paydesk/internal/gate"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
	"paydesk/internal/transition"
)

// A difference that gets no answer is tried so often, so far apart, and then becomes a case.
const (
	maxChecks = 12
	checkGap  = 10 * time.Minute
)

// ClaimDue leases the differences that are due to be checked.
func ClaimDue(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
	return queue.Claim[queue.Difference](ctx, tx, limit, `UPDATE differences SET due_at = ?1 WHERE id = ANY (ARRAY(
		SELECT id FROM differences WHERE due_at <= ?0 ORDER BY due_at, id LIMIT ?2 FOR UPDATE SKIP LOCKED)) RETURNING id, attempts`)
}

// Check makes the attempt that a job asks for, unless it was made already.
func (s *Service) Check(ctx context.Context, job queue.Difference) error {
	var b transition.Billed
	err := s.DB.Read(ctx, &b, `UPDATE differences d SET attempts = attempts + 1, due_at = ? WHERE id = ? AND attempts = ? AND state = 'checking'
		RETURNING to_jsonb(d) || jsonb_build_object('amount', theirs,
			'counted', EXISTS (SELECT FROM events WHERE order_id = d.order_id AND kind = 'payment.refunded_outside' AND detail->>'refund_no' = d.refund_no), 'foreign', (SELECT sum(theirs) FROM (SELECT DISTINCT refund_no, theirs FROM differences e
			WHERE e.payment_no = d.payment_no AND e.refund AND e.state <> 'left' AND NOT EXISTS (SELECT FROM refunds WHERE refund_no = e.refund_no)) f))`,
		s.DB.Now().Add(queue.Lease), job.ID, job.Attempts)
	if errors.Is(err, postgres.ErrNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("claim difference %d: %w", job.ID, err)
	}
	switch finding, err := s.Transitions.Reconcile(ctx, b, job.Attempts+1 >= maxChecks); {
	case errors.Is(err, transition.ErrNoAnswer):
		_, err = s.DB.ExecContext(ctx, "UPDATE differences SET due_at = ? WHERE id = ? AND state = 'checking'", s.DB.Now().Add(checkGap), job.ID)
		return err
	case err != nil:
		return err
	default:
		_, err = s.DB.ExecContext(ctx, "UPDATE differences SET state = ?, due_at = NULL WHERE id = ?", finding, job.ID)
		return err
	}
}

// CheckNow makes the first attempt at each of a bill's differences, for a command that may have no workers beside it.
func (s *Service) CheckNow(ctx context.Context, billID int64) error {
	var jobs []queue.Difference
	err := s.DB.Read(ctx, &jobs, "SELECT coalesce(json_agg(json_build_object('id', id) ORDER BY id), '[]') FROM differences WHERE bill_id = ? AND state = 'checking' AND attempts = 0", billID)
	group, ctx := errgroup.WithContext(gate.InBackground(ctx))
	group.SetLimit(8)
	for _, job := range jobs {
		group.Go(func() error { return s.Check(ctx, job) })
	}
	return errors.Join(err, group.Wait())
}
