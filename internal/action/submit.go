package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
	"paydesk/internal/staff"
)

const (
	// requestLifetime is how long a request waits for a lead. It is voided sooner if a recheck finds it stale.
	requestLifetime = 24 * time.Hour
	recheckGap      = time.Minute

	maxReason = 2000
	maxTicket = 200
)

// Submit makes a request, and runs it if by needs nobody's approval. The same form sent again gives the first request.
func (s *Service) Submit(ctx context.Context, by authz.Actor, name string, in Input) (*Request, error) {
	of, err := s.open(ctx, by, name, in)
	if err == nil && of.def.setting != nil {
		err = audit.Fresh(by)
	}
	if err != nil {
		return nil, err
	}
	r := &Request{
		Action: name, OrderID: of.orderID, CaseID: of.caseID, SubscriptionNo: of.subscriptionNo, Target: of.target, Reason: in.text("reason"), Ticket: in.text("ticket"),
		RequesterID: by.ID, Requester: by.Email, RequesterRole: by.Role,
	}
	var earlier int64
	err = s.db.InTx(ctx, func(tx *postgres.Tx) (err error) {
		st := &step{tx: tx, request: r}
		if st.subject, st.chain, err = lockSubject(ctx, tx, of); err != nil {
			return err
		}
		if st.Order != nil {
			r.OrderNo, r.UserID = st.No, st.UserID
		} else if st.subscription != nil {
			r.UserID = st.subscription.UserID
		}
		if earlier, err = st.repeats(ctx, "form_key = nullif(?, '')", in.key()); earlier != 0 || err != nil {
			return err
		}
		if err := st.read(ctx, in); err != nil {
			return err
		}
		earlier, err = st.repeats(ctx, "state IN ('pending', 'approved') AND (params::text, facts::text, reason, ticket) = (?, ?, ?, ?)",
			postgres.JSON(r.Params), postgres.JSON(r.Facts), r.Reason, r.Ticket)
		if earlier != 0 || err != nil {
			return err
		}
		if err := st.insert(ctx, by, in.key()); err != nil || !r.NeedsApproval {
			return err
		}
		return s.tellLeads(ctx, tx, r)
	})
	switch {
	case fault.Is(err, fault.Conflict):
		return nil, audit.Refuse(ctx, s.db, by, audit.Entry{Action: name, OrderNo: r.OrderNo, UserID: r.UserID, CaseID: r.CaseID, Target: r.Target}, fault.From(err))
	case err != nil:
		return nil, err
	case earlier != 0:
		return readRequest(ctx, s.db, earlier)
	case r.State == Approved:
		return s.run(context.WithoutCancel(ctx), by, r)
	}
	return r, nil
}

func (s *Service) tellLeads(ctx context.Context, tx *postgres.Tx, r *Request) error {
	leads, err := staff.Able(ctx, tx, authz.Approve)
	s.messages.Leads(tx, leads, notify.Approval{ID: r.ID, Requester: r.Requester, OrderNo: cmp.Or(r.OrderNo, r.SubscriptionNo), Title: r.Title, ExpiresAt: r.ExpiresAt})
	return err
}

// read fills in the request's params, facts and rule, and checks what was typed.
func (st *step) read(ctx context.Context, in Input) (err error) {
	r := st.request
	if blocked := st.def.offer(st.subject).Blocked; blocked != "" {
		return fault.New(fault.Conflict, "result."+blocked)
	}
	if st.def.parse != nil {
		r.Params, err = st.def.parse(st.subject, in)
	}
	if st.def.verify != nil && err == nil {
		err = st.def.verify(ctx, st.tx, st.subject, r.Params)
	}
	if st.def.restsOn != nil {
		r.Facts = st.def.restsOn(st.subject)
	}
	if st.def.needsReason && r.Reason == "" {
		err = cmp.Or(err, error(fault.Field("reason", "required")))
	}
	if err := cmp.Or(err, fault.Text("reason", r.Reason, maxReason), fault.OptionalLine("ticket", r.Ticket, maxTicket)); err != nil {
		return err
	}
	r.Rule, err = st.def.rule(ctx, st.tx, st.subject, r.Params)
	r.NeedsApproval, r.Reason, r.Ticket = r.Rule.Approval, st.Scrub(r.Reason), st.Scrub(r.Ticket)
	return err
}

// repeats finds the person's request for the same action on the same subject that meets a condition, or gives 0.
func (st *step) repeats(ctx context.Context, condition string, args ...any) (id int64, err error) {
	r := st.request
	about := bun.SafeQuery("order_id = ?", r.OrderID)
	if r.OrderID == 0 {
		about = bun.SafeQuery("target = ? AND target <> ''", r.Target)
	}
	if r.SubscriptionNo != "" {
		about = bun.SafeQuery("subscription_no = ?", r.SubscriptionNo)
	}
	if r.CaseID != 0 {
		about = bun.SafeQuery("case_id = ? AND coalesce(order_id, 0) = ?", r.CaseID, r.OrderID)
	}
	err = st.tx.Read(ctx, &id, "SELECT to_json(max(id)) FROM (SELECT id FROM requests WHERE ? AND action = ? AND requester_id = ? AND ? OFFSET 0) r",
		about, r.Action, r.RequesterID, bun.SafeQuery(condition, args...))
	if errors.Is(err, postgres.ErrNotFound) {
		return 0, nil
	}
	return id, err
}

func (st *step) insert(ctx context.Context, by authz.Actor, formKey string) error {
	r, now := st.request, st.tx.Now
	r.CreatedAt, r.ExpiresAt = now, now.Add(requestLifetime)
	r.State, r.DueAt = Pending, now.Add(recheckGap)
	event := order.RequestMade
	if !r.NeedsApproval {
		// It runs right after the commit. If we die first, the sweeper runs it.
		r.State, r.DueAt, event = Approved, now.Add(queue.Lease), order.RequestStarted
	}
	err := st.tx.Read(ctx, &r.ID, `INSERT INTO requests (action, order_id, case_id, subscription_no, target, user_id, params, facts, rule, reason, ticket, form_key, run_id, requester_id,
		requester_role, needs_approval, created_at, expires_at, state, due_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING to_json(id)`,
		r.Action, bun.NullZero(r.OrderID), bun.NullZero(r.CaseID), bun.NullZero(r.SubscriptionNo), r.Target, r.UserID, postgres.JSON(r.Params), postgres.JSON(r.Facts), postgres.JSON(r.Rule),
		r.Reason, r.Ticket, formKey, bun.NullZero(r.RunID),
		r.RequesterID, r.RequesterRole, r.NeedsApproval, r.CreatedAt, r.ExpiresAt, r.State, r.DueAt)
	if err != nil {
		return fmt.Errorf("store the request: %w", err)
	}
	entry := r.entry(audit.Requested)
	entry.Before = st.String()
	if r.Params != (Params{}) {
		entry.Detail = postgres.JSON(r.Params)
	}
	audit.Record(st.tx, by, entry)
	// A bare re-query or retry needs no entry of its own: its result names the person.
	if r.Reason != "" || r.Ticket != "" {
		st.tell(event, by, order.Detail{Text: r.Reason, Ticket: r.Ticket})
	}
	return nil
}
