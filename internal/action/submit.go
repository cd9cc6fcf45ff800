package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
)

const (
	// requestLifetime is how long a request waits for a lead.
	requestLifetime = 24 * time.Hour
	maxReason       = 2000
	maxTicket       = 200
)

// Preview is what an action would do.
type Preview struct {
	Offer
	Order   *order.Order
	Fields  []Field
	Effects []string
}

// open checks the permission, and finds the action and its order.
func (s *Service) open(ctx context.Context, by authz.Actor, name, orderNo string) (*definition, *order.Order, error) {
	def, err := find(name)
	if err != nil {
		return nil, nil, err
	}
	if err := audit.Require(ctx, s.db, by, def.ask, audit.Entry{Action: name, OrderNo: orderNo}); err != nil {
		return nil, nil, err
	}
	o, err := orderdb.ByNo(ctx, s.db, orderNo)
	return def, o, err
}

// Preview describes an action, with as much of the input as is valid so far. It changes nothing.
func (s *Service) Preview(ctx context.Context, by authz.Actor, l i18n.Locale, name, orderNo string, in Input) (Preview, error) {
	def, o, err := s.open(ctx, by, name, orderNo)
	if err != nil {
		return Preview{}, err
	}
	if err := audit.Looked(ctx, s.db, by, o.No); err != nil {
		return Preview{}, err
	}
	about, err := readSubject(ctx, s.db, o)
	if err != nil {
		return Preview{}, err
	}
	preview := Preview{Offer: def.offer(by, o), Order: o}
	if preview.Blocked != "" {
		return preview, nil
	}
	var params Params
	if def.parse != nil {
		preview.Fields = def.fields(about)
		params, _ = def.parse(about, in)
	}
	preview.Effects = def.effects(l, about, params)
	return preview, nil
}

// Submit makes a request, and runs it if by needs nobody's approval. The same form sent again gives the first request.
func (s *Service) Submit(ctx context.Context, by authz.Actor, name, orderNo string, in Input) (*Request, error) {
	def, o, err := s.open(ctx, by, name, orderNo)
	if err != nil {
		return nil, err
	}
	r := &Request{
		Action: name, OrderID: o.ID, OrderNo: o.No, UserID: o.UserID, Amount: o.Amount,
		Reason: strings.TrimSpace(strings.ReplaceAll(in.Reason, "\r\n", "\n")), Ticket: strings.TrimSpace(in.Ticket),
		RequesterID: by.ID, Requester: by.Email, RequesterRole: by.Role, NeedsApproval: !by.Can(def.alone),
	}
	var earlier int64
	err = s.db.InTx(ctx, func(tx *postgres.Tx) (err error) {
		st := &step{tx: tx, def: def, request: r}
		if st.chain, err = orderdb.Lock(ctx, tx, o.ID); err != nil {
			return err
		}
		if st.subject, err = readSubject(ctx, tx, st.chain.Order); err != nil {
			return err
		}
		inputErr := st.read(in)
		if inputErr == nil {
			if earlier, err = st.repeats(ctx, in.FormKey); earlier != 0 || err != nil {
				return err
			}
		}
		if blocked := def.offer(by, st.Order).Blocked; blocked != "" {
			return fault.New(fault.Conflict, "result."+blocked)
		}
		if inputErr != nil {
			return inputErr
		}
		return st.insert(ctx, by, in.FormKey)
	})
	switch {
	case fault.Is(err, fault.Conflict):
		return nil, audit.Refuse(ctx, s.db, by, audit.Entry{Action: name, OrderNo: o.No, UserID: o.UserID}, fault.From(err))
	case err != nil:
		return nil, err
	case earlier != 0:
		return readRequest(ctx, s.db, earlier)
	case r.State == Approved:
		return s.run(context.WithoutCancel(ctx), by, r)
	}
	return r, nil
}

// read fills in the request's params and facts, and checks what was typed.
func (st *step) read(in Input) (err error) {
	r := st.request
	if st.def.parse != nil {
		r.Params, err = st.def.parse(st.subject, in)
	}
	if st.def.restsOn != nil {
		r.Facts = st.def.restsOn(st.subject)
	}
	if st.def.needsReason && r.Reason == "" {
		err = cmp.Or(err, error(fault.Field("reason", "required")))
	}
	return cmp.Or(err, fault.Text("reason", r.Reason, maxReason), fault.OptionalLine("ticket", r.Ticket, maxTicket),
		fault.OptionalLine("form_key", in.FormKey, 64))
}

// repeats finds the person's request with the same content that came from the same form, or is still open.
func (st *step) repeats(ctx context.Context, formKey string) (id int64, err error) {
	r := st.request
	err = st.tx.Read(ctx, &id, `SELECT to_json(max(id)) FROM requests
		WHERE order_id = ? AND action = ? AND requester_id = ? AND params::text = ? AND reason = ? AND ticket = ?
			AND (form_key = nullif(?, '') OR state = 'approved' OR (state = 'pending' AND facts::text = ?))`,
		r.OrderID, r.Action, r.RequesterID, postgres.JSON(r.Params), r.Reason, r.Ticket, formKey, postgres.JSON(r.Facts))
	if errors.Is(err, postgres.ErrNotFound) {
		return 0, nil
	}
	return id, err
}

func (st *step) insert(ctx context.Context, by authz.Actor, formKey string) error {
	r, now := st.request, st.tx.Now
	r.CreatedAt, r.ExpiresAt = now, now.Add(requestLifetime)
	r.State, r.DueAt = Pending, r.ExpiresAt
	event := order.RequestMade
	if !r.NeedsApproval {
		// It runs right after the commit. If we die first, the sweeper runs it.
		r.State, r.DueAt, event = Approved, now.Add(queue.Lease), order.RequestStarted
	}
	err := st.tx.Read(ctx, &r.ID, `INSERT INTO requests (action, order_id, params, facts, reason, ticket, form_key, requester_id,
		requester_role, needs_approval, created_at, expires_at, state, due_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING to_json(id)`,
		r.Action, r.OrderID, postgres.JSON(r.Params), postgres.JSON(r.Facts), r.Reason, r.Ticket, formKey, r.RequesterID,
		r.RequesterRole, r.NeedsApproval, r.CreatedAt, r.ExpiresAt, r.State, r.DueAt)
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
