package action

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/incident"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
)

const (
	trialSize = 20
	// A run takes its orders in batches, a few at once, and pauses once a batch has so many failures.
	batchSize, atOnceInRun, tooManyFailures = 50, 8, 10
	// runLease is short, since two workers on one run do no harm. A job starts no new batch after runStint.
	runLease, runStint = 20 * time.Second, 10 * time.Second
)

// ClaimRuns leases the runs that are due to go on.
func ClaimRuns(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
	return queue.Claim[queue.Run](ctx, tx, limit, `UPDATE runs SET due_at = ?3 WHERE id = ANY (ARRAY(
		SELECT id FROM runs WHERE due_at <= ?0 ORDER BY due_at LIMIT ?2 FOR NO KEY UPDATE SKIP LOCKED)) RETURNING id`, tx.Now.Add(runLease))
}

// Work takes a run forward for a while.
func (s *Service) Work(ctx context.Context, id int64) error {
	for until := time.Now().Add(runStint); time.Now().Before(until); {
		if more, err := s.workBatch(ctx, id); !more || err != nil {
			return err
		}
	}
	return s.comeBack(ctx, id, 0)
}

func (s *Service) comeBack(ctx context.Context, id int64, after time.Duration) error {
	_, err := s.db.ExecContext(ctx, "UPDATE runs SET due_at = ? WHERE id = ? AND state = 'running'", s.db.Now().Add(after), id)
	return err
}

func (s *Service) workBatch(ctx context.Context, id int64) (more bool, err error) {
	var next struct {
		Run     Run
		Waiting []int64
	}
	err = s.db.Read(ctx, &next, `UPDATE runs r SET due_at = ?1 WHERE id = ?0 AND state = 'running' RETURNING json_build_object('run', r, 'waiting', ARRAY(
		SELECT order_id FROM run_items WHERE run_id = ?0 AND skipped = '' AND request_id IS NULL ORDER BY order_id
		LIMIT CASE WHEN r.trial THEN greatest(0, ?2 - (SELECT count(request_id) FROM run_items WHERE run_id = ?0)) ELSE ?3 END))`, id, s.db.Now().Add(runLease), trialSize, batchSize)
	if errors.Is(err, postgres.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if len(next.Waiting) == 0 {
		return false, s.windUp(ctx, next.Run)
	}
	approval, err := readRequest(ctx, s.db, next.Run.RequestID)
	if err != nil {
		return false, err
	}
	var group errgroup.Group
	var failures atomic.Int32
	group.SetLimit(atOnceInRun)
	for _, orderID := range next.Waiting {
		group.Go(func() error {
			failed, err := s.take(ctx, next.Run, approval, orderID)
			if failed && failures.Add(1) == tooManyFailures {
				// The rest of the batch then finds the run paused. Failures may be timeouts that outlast the job.
				return s.db.InTx(context.WithoutCancel(ctx), func(tx *postgres.Tx) error { return halt(context.WithoutCancel(ctx), tx, id, Paused, "many_errors") })
			}
			return err
		})
	}
	return true, group.Wait()
}

// take runs the action on one order. A refund that the provider has not confirmed counts as a failure.
func (s *Service) take(ctx context.Context, run Run, approval *Request, orderID int64) (failed bool, err error) {
	r, err := s.begin(ctx, run, approval, orderID)
	if r == nil || err != nil {
		return false, err
	}
	if r, err = s.run(ctx, authz.System, r); err == nil && r.Params.PaymentNo != "" {
		r, err = readRequest(ctx, s.db, r.ID)
	}
	return err == nil && (r.State == Failed || (r.Refund != "" && r.Refund != order.RefundSucceeded)), err
}

// windUp is for a run with no order left to begin, or none left in its trial.
func (s *Service) windUp(ctx context.Context, run Run) error {
	return s.db.InTx(ctx, func(tx *postgres.Tx) error {
		var left struct{ Begun, Unbegun int }
		if _, err := readRun(ctx, tx, run.ID, "FOR NO KEY UPDATE"); err != nil {
			return err
		}
		err := tx.Read(ctx, &left, `SELECT json_build_object('begun', count(request_id), 'unbegun', count(*) - count(request_id))
			FROM run_results WHERE run_id = ? AND state = 'waiting'`, run.ID)
		switch {
		case err != nil:
			return err
		case left.Begun > 0 || (left.Unbegun > 0 && !run.Trial):
			// The sweeper finishes what a worker that died had begun.
			tx.Write("UPDATE runs SET due_at = ? WHERE id = ? AND state = 'running'", tx.Now.Add(2*time.Second), run.ID)
			return nil
		case left.Unbegun > 0:
			return halt(ctx, tx, run.ID, Paused, "trial")
		}
		return halt(ctx, tx, run.ID, Finished, "")
	})
}

// halt stops a run that is running, and logs it.
func halt(ctx context.Context, tx *postgres.Tx, id int64, to RunState, why string) error {
	err := tx.Read(ctx, new(int64), "UPDATE runs SET state = ?, why = ?, due_at = NULL WHERE id = ? AND state = 'running' RETURNING to_json(id)", to, why, id)
	if errors.Is(err, postgres.ErrNotFound) {
		return nil
	}
	audit.Record(tx, authz.System, audit.Entry{Action: audit.SteerRun, Target: runTarget(id), Message: "run_why." + cmp.Or(why, "done")})
	return err
}

// begin checks an order again under its lock, and makes its request, approved as the run was. It gives nil if the
// order is skipped, another worker has it, or the run has stopped.
func (s *Service) begin(ctx context.Context, run Run, approval *Request, orderID int64) (begun *Request, err error) {
	r := &Request{
		Action: run.Action, OrderID: orderID, RunID: run.ID, Reason: approval.Reason, Ticket: approval.Ticket, Rule: Rule{Name: "bulk", Approval: true}, NeedsApproval: true,
		RequesterID: approval.RequesterID, Requester: approval.Requester, RequesterRole: approval.RequesterRole, DeciderID: approval.DeciderID,
	}
	of, err := r.ref()
	if err != nil {
		return nil, err
	}
	err = s.db.InTx(ctx, func(tx *postgres.Tx) (err error) {
		st := &step{tx: tx, request: r}
		if st.subject, st.chain, err = lockSubject(ctx, tx, of); err != nil {
			return err
		}
		var it item
		err = tx.Read(ctx, &it, `SELECT to_json(i) FROM run_items i WHERE run_id = ?0 AND order_id = ?1 AND skipped = '' AND request_id IS NULL
			AND (SELECT state FROM runs WHERE id = ?0) = 'running'`, run.ID, orderID)
		if errors.Is(err, postgres.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		r.OrderNo, r.UserID, r.Params, r.Facts = st.No, st.UserID, it.Params, it.Facts
		switch why, err := st.objectsInRun(ctx, run); {
		case err != nil:
			return err
		case why == requesterLostRight || why == approverLostRight:
			return halt(ctx, tx, run.ID, Paused, "lost_right")
		case why != "":
			tx.Write("UPDATE run_items SET skipped = ? WHERE run_id = ? AND order_id = ?", why, run.ID, orderID)
			return nil
		}
		if err := st.insert(ctx, of.by, ""); err != nil {
			return err
		}
		approver := authz.Actor{ID: approval.DeciderID, Email: approval.Decider, Role: approval.DeciderRole}
		st.sign(approver, "")
		begun, r.DueAt = r, tx.Now.Add(queue.Lease)
		st.move(approver, Approved, "", nil)
		tx.Write("UPDATE run_items SET request_id = ? WHERE run_id = ? AND order_id = ?", r.ID, run.ID, orderID)
		return nil
	})
	return begun, err
}

// objectsInRun names why the order is skipped, or else claims its goodwill, if it is to have any.
func (st *step) objectsInRun(ctx context.Context, run Run) (string, error) {
	r := st.request
	why, err := st.recheck(ctx)
	if why = cmp.Or(why, st.def.offer(st.subject).Blocked); why != "" || err != nil || st.def != compensate {
		return why, err
	}
	if st.def.restsOn(st.subject).Granted != r.Facts.Granted {
		return "compensated_since", nil
	}
	return incident.ClaimGoodwill(ctx, st.tx, run.IncidentID, run.ID, r.UserID, r.Params.Credits)
}
