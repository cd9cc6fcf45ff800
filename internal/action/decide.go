package action

import (
	"context"
	"strings"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/queue"
	"paydesk/internal/staff"
)

// Approve clears a pending request and runs it. If what it rested on has changed, it is void instead.
func (s *Service) Approve(ctx context.Context, by authz.Actor, id int64, comment string) (*Request, error) {
	r, err := s.decide(ctx, by, id, comment, func(st *step) error {
		if st.isAccountOf(by) {
			return fault.New(fault.Forbidden, "about_you")
		}
		if err := audit.Fresh(by); err != nil {
			return err
		}
		objection, err := st.recheck(ctx)
		if objection != "" {
			st.move(by, Void, objection, nil)
			return nil
		}
		st.sign(by, comment)
		st.request.DueAt = st.tx.Now.Add(queue.Lease)
		st.move(by, Approved, "", nil)
		return err
	})
	if err != nil || r.State != Approved {
		return r, err
	}
	return s.run(context.WithoutCancel(ctx), by, r)
}

// Reject turns a pending request down.
func (s *Service) Reject(ctx context.Context, by authz.Actor, id int64, comment string) (*Request, error) {
	return s.decide(ctx, by, id, comment, func(st *step) error {
		st.sign(by, comment)
		st.move(by, Rejected, "", nil)
		return nil
	})
}

// Withdraw takes back the caller's own pending request.
func (s *Service) Withdraw(ctx context.Context, by authz.Actor, id int64) (*Request, error) {
	return s.whilePending(ctx, by, asks(by), id, func(st *step) error {
		if st.request.RequesterID != by.ID {
			return fault.New(fault.Forbidden, "not_yours")
		}
		st.move(by, Withdrawn, "", nil)
		return nil
	})
}

// asks is the permission by which a person makes requests.
func asks(by authz.Actor) authz.Permission {
	if by.Can(authz.Administer) {
		return authz.Administer
	}
	return authz.Request
}

func (s *Service) decide(ctx context.Context, by authz.Actor, id int64, comment string, work func(*step) error) (*Request, error) {
	return s.whilePending(ctx, by, authz.Approve, id, func(st *step) error {
		if st.request.RequesterID == by.ID {
			return fault.New(fault.Forbidden, "own_request")
		}
		now, err := staff.Hold(ctx, st.tx, by.ID)
		if err != nil {
			return err
		}
		if !now.Can(authz.Approve) {
			return fault.New(fault.Forbidden, "forbidden")
		}
		if err := fault.Text("comment", comment, maxReason); err != nil {
			return err
		}
		return work(st)
	})
}

// whilePending runs work on a pending request, and logs any refusal.
func (s *Service) whilePending(ctx context.Context, by authz.Actor, needed authz.Permission, id int64, work func(*step) error) (*Request, error) {
	r, readErr := readRequest(ctx, s.db, id)
	attempt := audit.Entry{Action: audit.Decide, RequestID: id}
	if readErr == nil {
		attempt.OrderNo, attempt.UserID, attempt.Target, attempt.Requester = r.OrderNo, r.UserID, r.Target, r.Requester
	}
	if err := audit.Require(ctx, s.db, by, needed, attempt); err != nil {
		return nil, err
	}
	if readErr != nil {
		return nil, readErr
	}
	r, err := s.locked(ctx, r, func(st *step) error {
		if st.request.State == Void {
			return nil // It went stale while the page was open, and its own page says why.
		}
		if st.request.State != Pending {
			return fault.New(fault.Conflict, "not_pending")
		}
		if st.expire() {
			return nil
		}
		return work(st)
	})
	if fault.Is(err, fault.Forbidden) || fault.Is(err, fault.Conflict) {
		return nil, audit.Refuse(ctx, s.db, by, attempt, fault.From(err))
	}
	return r, err
}

func (st *step) sign(by authz.Actor, comment string) {
	r := st.request
	r.DeciderID, r.Decider, r.DeciderRole, r.DecidedAt, r.Comment = by.ID, by.Email, by.Role, st.tx.Now, st.Scrub(strings.TrimSpace(comment))
}

// expire ends a pending request whose time is up, and reports whether it did.
func (st *step) expire() bool {
	if st.request.State != Pending || st.tx.Now.Before(st.request.ExpiresAt) {
		return false
	}
	st.move(authz.System, Expired, "", nil)
	return true
}

const (
	requesterLostRight = "requester_lost_right"
	approverLostRight  = "approver_lost_right"
)

// recheck names why the request may no longer run: a fact has changed, or one of its people has lost the right.
func (st *step) recheck(ctx context.Context) (objection string, err error) {
	r := st.request
	requester, err := staff.Hold(ctx, st.tx, r.RequesterID)
	if err != nil {
		return "", err
	}
	if !requester.Can(st.def.ask) || (!r.NeedsApproval && requester.Role != r.RequesterRole) || (r.RunID != 0 && !requester.Can(authz.Operate)) {
		return requesterLostRight, nil
	}
	if r.DeciderID != 0 {
		approver, err := staff.Hold(ctx, st.tx, r.DeciderID)
		if err != nil {
			return "", err
		}
		if !approver.Can(authz.Approve) {
			return approverLostRight, nil
		}
	}
	return st.def.objection(st.subject, r), nil
}
