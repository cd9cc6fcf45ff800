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
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

// State is where a request stands.
type State string

// The states of a request. Approved means cleared to run; only Done means that it ran.
const (
	Pending   State = "pending"
	Approved  State = "approved"
	Done      State = "done"
	Failed    State = "failed"
	Rejected  State = "rejected"
	Withdrawn State = "withdrawn"
	Expired   State = "expired"
	Void      State = "void"
)

// Request is one use of an action, frozen when it was made.
type Request struct {
	ID             int64  `json:"id"`
	Action         string `json:"action"`
	OrderID        int64  `json:"order_id"`
	OrderNo        string `json:"order_no"`
	UserID         string `json:"user_id"`
	CaseID         int64  `json:"case_id"`
	SubscriptionNo string `json:"subscription_no"`
	Target         string `json:"target"`
	// RunID is the bulk run that made it, under that run's approval.
	RunID         int64      `json:"run_id"`
	Rule          Rule       `json:"rule"`
	Params        Params     `json:"params"`
	Facts         Facts      `json:"facts"`
	Reason        string     `json:"reason"`
	Ticket        string     `json:"ticket"`
	RequesterID   int64      `json:"requester_id"`
	Requester     string     `json:"requester"`
	RequesterRole authz.Role `json:"requester_role"`
	NeedsApproval bool       `json:"needs_approval"`
	CreatedAt     time.Time  `json:"created_at"`
	ExpiresAt     time.Time  `json:"expires_at"`

	State       State      `json:"state"`
	DeciderID   int64      `json:"decider_id"`
	Decider     string     `json:"decider"`
	DeciderRole authz.Role `json:"decider_role"`
	DecidedAt   time.Time  `json:"decided_at"`
	Comment     string     `json:"comment"`
	// Result names the message that says how it ended, or why it has not yet.
	Result string `json:"result"`
	// Refund is where the refund that it started stands, if it started one.
	Refund     order.RefundState `json:"refund"`
	Runs       int               `json:"runs"`
	FinishedAt time.Time         `json:"finished_at"`
	DueAt      time.Time         `json:"due_at"`
}

// Title names the act with its size or target: "Grant 500 credits".
func (r *Request) Title(l *i18n.Language) string {
	if p := r.Params; p.Bulk != "" {
		return runTitle(l, p.Bulk, p.Orders)
	}
	if named := "change." + r.Action; l.Has(named) {
		return l.T(named, r.Target, l.T("role."+string(cmp.Or(r.Params.Role, authz.Agent))))
	}
	return l.Act(r.detail())
}

// Wanted says what an admin's change sets, where its title does not.
func (r *Request) Wanted(l *i18n.Language) []string {
	switch p := r.Params; {
	case p.Product.Version > 0:
		return []string{l.Product(p.Product)}
	case p.Rules.Version > 0:
		return p.Rules.Lines(l)
	}
	return nil
}

func (r *Request) ref() (ref, error) {
	def, err := find(r.Action)
	return ref{def: def, by: authz.Actor{ID: r.RequesterID, Email: r.Requester, Role: r.RequesterRole}, orderID: r.OrderID, caseID: r.CaseID, target: r.Target, subscriptionNo: r.SubscriptionNo}, err
}

// Status is the request's state as a tone and in words. One that started a refund stands as that refund does.
func (r *Request) Status(l *i18n.Language) (status struct{ Tone, Word, Result string }) {
	status.Tone, status.Word = string(r.State), l.T("request."+string(r.State))
	if r.Result != "" {
		status.Result = l.T("result." + r.Result)
	}
	if r.Refund != "" {
		status.Tone, status.Word, status.Result = string(r.Refund), l.T("request.refund_"+string(r.Refund)), l.T("result.refund_"+string(r.Refund))
	}
	return status
}

// detail is how the timeline names the request.
func (r *Request) detail() order.Detail {
	p := r.Params
	d := order.Detail{RequestID: r.ID, Action: r.Action, Credits: p.Credits, Days: p.Days, Money: p.Money}
	if r.Action == "adjust" {
		d.Credits = p.TakeCredits
	}
	if p.InPlace {
		d.Action += "_in_place"
	}
	if p.Outcome != "" {
		d.Action += "_" + p.Outcome
	}
	return d
}

const selectRequests = `SELECT r.*, (SELECT order_no FROM orders WHERE id = r.order_id), (SELECT state FROM refunds WHERE request_id = r.id) AS refund,
	(SELECT email FROM staff WHERE id = r.requester_id) AS requester, (SELECT email FROM staff WHERE id = r.decider_id) AS decider FROM requests r`

func readRequest(ctx context.Context, db postgres.Reader, id int64) (r *Request, err error) {
	err = db.Read(ctx, &r, "SELECT to_json(x) FROM ("+selectRequests+" WHERE r.id = ?) x", id)
	if errors.Is(err, postgres.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "no_request")
	}
	if err != nil {
		return nil, fmt.Errorf("read request %d: %w", id, err)
	}
	return r, nil
}

// step is a request and its subject, under their locks.
type step struct {
	tx    *postgres.Tx
	chain order.Chain
	subject
	request *Request
}

// locked runs work on the request as it is now, and gives it as work left it.
func (s *Service) locked(ctx context.Context, r *Request, work func(*step) error) (*Request, error) {
	of, err := r.ref()
	if err != nil {
		return nil, err
	}
	var st step
	err = s.db.InTx(ctx, func(tx *postgres.Tx) (err error) {
		st.tx = tx
		if st.subject, st.chain, err = lockSubject(ctx, tx, of); err != nil {
			return err
		}
		if st.request, err = readRequest(ctx, tx, r.ID); err != nil {
			return err
		}
		return work(&st)
	})
	return st.request, err
}

// What the timeline says when a request reaches a state. A request that is done speaks through its effects.
var events = map[State]order.EventKind{
	Pending: order.RequestMade, Approved: order.RequestApproved, Rejected: order.RequestRejected,
	Withdrawn: order.RequestWithdrawn, Expired: order.RequestExpired, Void: order.RequestVoid, Failed: order.RequestFailed,
}

// move puts the request in a state, and tells the audit log and the timeline. before is the subject
// before the request ran, if it did.
func (st *step) move(by authz.Actor, to State, result string, before *string) {
	r := st.request
	r.State, r.Result = to, result
	if to != Approved {
		r.FinishedAt, r.DueAt = st.tx.Now, time.Time{}
	}
	st.save()

	entry := r.entry(audit.Outcome(to))
	if entry.Before = st.String(); before != nil {
		entry.Before, entry.After = *before, entry.Before
	}
	comment := ""
	if to == Approved || to == Rejected {
		comment = r.Comment
	}
	if entry.Detail = comment; result != "" {
		entry.Message = "result." + result
	}
	audit.Record(st.tx, by, entry)

	if kind := events[to]; kind != "" && (r.NeedsApproval || to == Void) {
		st.tell(kind, by, order.Detail{Result: result, Text: comment})
	}
}

func (st *step) tell(kind order.EventKind, by authz.Actor, more order.Detail) {
	r := st.request
	if r.Target != "" {
		return // A setting has no timeline.
	}
	event := order.Event{Kind: kind, CaseID: r.CaseID, SubscriptionNo: r.SubscriptionNo, Source: order.FromStaff, Actor: by.Email, Detail: r.detail()}
	event.Detail.Result, event.Detail.Text, event.Detail.Ticket = more.Result, more.Text, more.Ticket
	if by == authz.System {
		event.Source, event.Actor = order.FromSystem, ""
	}
	orderdb.Append(st.tx, r.OrderID, event)
}

func (st *step) save() {
	r := st.request
	st.tx.Write(`UPDATE requests SET state = ?, decider_id = ?, decider_role = ?, decided_at = ?, comment = ?, result = ?, runs = ?,
		finished_at = ?, due_at = ? WHERE id = ?`,
		r.State, bun.NullZero(r.DeciderID), r.DeciderRole, postgres.Time(r.DecidedAt), r.Comment, r.Result, r.Runs,
		postgres.Time(r.FinishedAt), postgres.Time(r.DueAt), r.ID)
}

func (r *Request) entry(outcome audit.Outcome) audit.Entry {
	p := r.Params
	entry := audit.Entry{
		Action: r.Action, Outcome: outcome, OrderNo: r.OrderNo, UserID: r.UserID, RequestID: r.ID,
		CaseID: r.CaseID, Target: cmp.Or(r.Target, r.SubscriptionNo), Requester: r.Requester, RequesterRole: r.RequesterRole, Rule: r.Rule.In(i18n.English),
		Credits: p.Credits - p.TakeCredits, Days: p.Days - p.TakeDays,
		Amount: p.Money.Minor, Currency: p.Money.Currency, Reason: r.Reason, Ticket: r.Ticket,
	}
	if r.RunID != 0 {
		entry.Target = runTarget(r.RunID)
	}
	if r.State != Rejected {
		entry.Approver, entry.ApproverRole = r.Decider, r.DeciderRole
	}
	return entry
}
