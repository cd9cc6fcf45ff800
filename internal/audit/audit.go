// Package audit is the append-only log of what people did, were refused, and looked at.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
)

// Outcome is how an act ended, or which step of a request it is.
type Outcome string

// The outcomes.
const (
	Done      Outcome = "done"
	Requested Outcome = "requested"
	Approved  Outcome = "approved"
	Rejected  Outcome = "rejected"
	Withdrawn Outcome = "withdrawn"
	Expired   Outcome = "expired"
	Void      Outcome = "void"
	Failed    Outcome = "failed"
	Refused   Outcome = "refused"
)

// Outcomes lists every outcome.
var Outcomes = []Outcome{Done, Requested, Approved, Rejected, Withdrawn, Expired, Void, Failed, Refused}

// Entry is one line of the log. Record fills in who and when.
type Entry struct {
	ID int64
	// Seq is the gapless number; 0 until the entry is sealed. FiledAt is what periods are cut by.
	Seq     int64
	FiledAt time.Time
	At      time.Time
	Actor   string
	Role    authz.Role
	Address string

	Action  string
	Outcome Outcome
	OrderNo string
	UserID  string
	// Target is the member of staff, key, product or rule that the act changes.
	Target    string
	RequestID int64
	// The roles are those held at the time, and Rule says why approval was or was not needed.
	Requester, Approver         string
	RequesterRole, ApproverRole authz.Role
	Rule                        string
	CaseID                      int64
	// Credits, Days and Amount are the value that the act moves; what it takes from a user is negative.
	Credits  int64
	Days     int
	Amount   int64
	Currency string
	Reason   string
	Ticket   string
	Before   string
	After    string
	Detail   string
	// Message names a message that stands in for Detail, which Record then fills with its English.
	Message string
}

// Money is the entry's amount.
func (e Entry) Money() money.Amount { return money.Amount{Minor: e.Amount, Currency: e.Currency} }

// Record logs an act in the transaction that does it. The outcome defaults to Done.
func Record(tx *postgres.Tx, by authz.Actor, e Entry) {
	if e.Message != "" {
		e.Detail = i18n.English.T(e.Message)
	}
	tx.Write(`INSERT INTO audit (at, actor, role, address, action, outcome, order_no, user_id, target, request_id, requester, requester_role, approver, approver_role,
		rule, case_id, credits, days, amount, currency, reason, ticket, before, after, detail, message)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		tx.Now, by.Email, by.Role, by.Address, e.Action, cmp.Or(e.Outcome, Done), postgres.Excerpt(e.OrderNo, 64),
		postgres.Excerpt(e.UserID, 512), postgres.Excerpt(e.Target, 512), e.RequestID, e.Requester, e.RequesterRole, e.Approver, e.ApproverRole,
		e.Rule, e.CaseID, e.Credits, e.Days, e.Amount, e.Currency,
		e.Reason, e.Ticket, e.Before, e.After, e.Detail, e.Message)
}

// RecordRefund logs what the provider made of an approved refund, with the people and reasons of its request.
// If it failed, the credits and days that it had taken are given back, so they change their sign.
func RecordRefund(tx *postgres.Tx, requestID int64, outcome Outcome, result string) {
	const copied = "order_no, user_id, request_id, requester, requester_role, approver, approver_role, rule, amount, currency, reason, ticket"
	sign := 1
	if outcome == Failed {
		sign = -1
	}
	tx.Write("INSERT INTO audit (at, actor, action, outcome, detail, credits, days, "+copied+") SELECT ?, ?, ?, ?, ?, credits * ?, days * ?, "+copied+
		" FROM audit WHERE request_id = ? AND request_id <> 0 AND outcome = 'approved' LIMIT 1", tx.Now, authz.System.Email, RefundResult, outcome, result, sign, sign, requestID)
}

// Log records an entry that belongs to no other write. It does so even if the caller has hung up.
func Log(ctx context.Context, db *postgres.DB, by authz.Actor, e Entry) error {
	err := db.InTx(context.WithoutCancel(ctx), func(tx *postgres.Tx) error {
		Record(tx, by, e)
		return nil
	})
	if err != nil {
		return fmt.Errorf("log %s: %w", e.Action, err)
	}
	return nil
}

// Refuse logs that an attempt was refused, and returns why.
func Refuse(ctx context.Context, db *postgres.DB, by authz.Actor, attempt Entry, why *fault.Error) error {
	attempt.Outcome, attempt.Detail = Refused, why.Error()
	if len(why.Args) == 0 {
		attempt.Message = why.Message()
	}
	return cmp.Or(Log(ctx, db, by, attempt), error(why))
}

// Require is the permission check of every use case. It logs a refusal and returns a Forbidden fault.
func Require(ctx context.Context, db *postgres.DB, by authz.Actor, needed authz.Permission, attempt Entry) error {
	switch {
	case by.Can(needed) || by == authz.Operator:
		return nil
	case by.Disabled:
		return Refuse(ctx, db, by, attempt, fault.New(fault.Forbidden, "disabled"))
	}
	return Refuse(ctx, db, by, attempt, fault.New(fault.Forbidden, "forbidden"))
}

// RequireFresh is Require, and then Fresh.
func RequireFresh(ctx context.Context, db *postgres.DB, by authz.Actor, needed authz.Permission, attempt Entry) error {
	return cmp.Or(Require(ctx, db, by, needed, attempt), Fresh(by))
}

// Fresh gives an Invalid fault, on the field proof, unless the person showed who they are a short while ago.
func Fresh(by authz.Actor) error {
	if !by.Fresh {
		return fault.Field("proof", "stale")
	}
	return nil
}

// lookWindow is how long one entry stands for a person's looks at a record.
const lookWindow = 10 * time.Minute

// Look checks that by may read orders, reads one record, and logs the look, in one round trip.
// The query is an expression that gives JSON, or null for postgres.ErrNotFound.
func Look(ctx context.Context, db *postgres.DB, by authz.Actor, at Entry, into any, query string, args ...any) error {
	if err := Require(ctx, db, by, authz.ReadOrders, at); err != nil {
		return err
	}
	now := db.Now()
	return db.ReadShared(ctx, into, "SELECT log_look(?, ?, ?, ?, ?, ?, ?, ?, ?)",
		bun.SafeQuery(query, args...), by.Email, by.Role, by.Address, at.Action, at.OrderNo, at.UserID, now, now.Add(-lookWindow))
}

// Looked logs a look at an order on a page that read it some other way.
func Looked(ctx context.Context, db *postgres.DB, by authz.Actor, orderNo string) error {
	return Look(ctx, db, by, Entry{Action: ViewOrder, OrderNo: orderNo}, new(bool), "'true'")
}

// ForgetLooks drops the marks that no longer hold back an entry.
func ForgetLooks(ctx context.Context, db *postgres.DB) error {
	_, err := db.ExecContext(ctx, "DELETE FROM looks WHERE ctid = ANY (ARRAY(SELECT ctid FROM looks WHERE at < ? FOR UPDATE SKIP LOCKED))", db.Now().Add(-lookWindow))
	return err
}
