package action

import (
	"context"
	"log/slog"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
)

// An approved request that cannot finish is tried this often, this far apart, before it fails.
const (
	maxRuns = 5
	runGap  = 30 * time.Second
)

// ClaimDue leases the requests that are due to run or to expire.
func ClaimDue(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
	return queue.Claim[queue.Request](ctx, tx, limit, `UPDATE requests SET due_at = ?1 WHERE id = ANY (ARRAY(
		SELECT id FROM requests WHERE due_at <= ?0 ORDER BY due_at LIMIT ?2 FOR UPDATE SKIP LOCKED)) RETURNING id`)
}

// Advance runs an approved request that is unfinished. A pending one it expires, or voids if it has gone stale.
func (s *Service) Advance(ctx context.Context, id int64) error {
	r, err := readRequest(ctx, s.db, id)
	if err != nil {
		return err
	}
	if r.State == Approved {
		_, err = s.run(ctx, authz.System, r)
		return err
	}
	_, err = s.locked(ctx, r, func(st *step) error {
		if st.request.State != Pending || st.expire() {
			return nil
		}
		objection, err := st.recheck(ctx)
		if objection != "" {
			st.move(authz.System, Void, objection, nil)
			return nil
		}
		// Most requests go stale, if at all, while someone is working on the order.
		st.request.DueAt = st.tx.Now.Add(min(max(recheckGap, st.tx.Now.Sub(r.CreatedAt)/4), r.ExpiresAt.Sub(st.tx.Now)))
		st.save()
		return err
	})
	return err
}

// run carries out an approved request. It is checked before any call outside, and again in the
// transaction that finishes it.
func (s *Service) run(ctx context.Context, by authz.Actor, r *Request) (*Request, error) {
	var def *definition
	var about subject
	var before string
	current, err := s.whileApproved(ctx, by, r, func(st *step) error {
		def, about, before = st.def, st.subject, st.String()
		return nil
	})
	if err != nil || def == nil {
		return current, err
	}

	finish, err := def.run(ctx, s, about, current)
	if err == nil {
		current, err = s.whileApproved(ctx, by, r, func(st *step) error {
			ended, err := finish(st.tx, st.chain)
			if err != nil {
				return err
			}
			if err := st.readStanding(ctx, st.tx); err != nil {
				return err
			}
			state := Done
			if ended.failed {
				state = Failed
			}
			st.move(by, state, ended.key, &before)
			about = st.subject
			return nil
		})
	}
	if err != nil {
		return s.postpone(ctx, by, r, err)
	}
	if about.Order != nil && about.Refunding() && current.Params.PaymentNo != "" {
		// Send it now, so that the approver sees the result. If this fails, the sweeper sends it.
		if err := s.transitions.Advance(ctx, about.ID); err != nil {
			slog.ErrorContext(ctx, "refund could not be sent", "request", r.ID, "error", err)
		}
	}
	return current, nil
}

// whileApproved runs work if the request is still approved and passes its recheck; one that fails it is void.
func (s *Service) whileApproved(ctx context.Context, by authz.Actor, r *Request, work func(*step) error) (*Request, error) {
	return s.locked(ctx, r, func(st *step) error {
		if st.request.State != Approved {
			return nil
		}
		objection, err := st.recheck(ctx)
		switch {
		case err != nil:
			return err
		case objection != "":
			st.move(by, Void, objection, nil)
			return nil
		}
		return work(st)
	})
}

// postpone schedules another run of a request that could not finish, or fails it when it has had them all.
func (s *Service) postpone(ctx context.Context, by authz.Actor, r *Request, cause error) (*Request, error) {
	why := "internal_error"
	if fault.Is(cause, fault.Unavailable) {
		why = fault.From(cause).Key
	} else {
		slog.ErrorContext(ctx, "request could not run", "request", r.ID, "error", cause)
	}
	return s.whileApproved(ctx, by, r, func(st *step) error {
		// A bulk run counts its failures, and tries them again when a lead says so.
		if st.request.Runs++; st.request.Runs >= maxRuns || r.RunID != 0 {
			st.move(by, Failed, why, nil)
			return nil
		}
		st.request.Result, st.request.DueAt = why, st.tx.Now.Add(runGap)
		st.save()
		return nil
	})
}
