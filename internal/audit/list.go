package audit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

// Filter selects entries, as typed. Empty fields select everything.
type Filter struct {
	From    string `json:"from,omitempty"`
	To      string `json:"to,omitempty"`
	Person  string `json:"person,omitempty"`
	Action  string `json:"action,omitempty"`
	OrderNo string `json:"order,omitempty"`
	Outcome string `json:"outcome,omitempty"`
}

// byPerson has each entry under its actor and under its requester. Unlike an OR, it can be read in order from two indexes.
const byPerson = "(SELECT *, actor AS person FROM audit UNION ALL SELECT *, nullif(requester, actor) FROM audit) audit"

// restrict selects from the log by all of the filter but its period.
func (f Filter) restrict(query *bun.SelectQuery) *bun.SelectQuery {
	switch {
	case f.Person == "":
		query.Table("audit")
	case strings.Contains(f.Person, "@"):
		query.TableExpr(byPerson).Where("person = ?", strings.ToLower(f.Person))
	default: // An API key's name keeps its case.
		query.Table("audit").Where("actor = ?", f.Person)
	}
	if f.Action == "refund" && f.Outcome != string(Done) {
		// A refund fails in the provider's entry. One that is done would be there twice.
		query.Where("action IN (?, ?)", f.Action, RefundResult)
	} else if f.Action != "" {
		query.Where("action = ?", f.Action)
	}
	if f.OrderNo != "" {
		query.Where("order_no <> '' AND lower(order_no) = lower(?)", f.OrderNo)
	}
	if f.Outcome != "" {
		if query.Where("outcome = ?", f.Outcome); f.Person == "" && f.Action == "" && f.Outcome != string(Done) {
			query.Where("lower(outcome) = ?", f.Outcome) // For audit_by_outcome.
		}
	}
	return query
}

// shown are the columns that an Entry is read from.
const shown = `id, coalesce(seq, 0) AS seq, at, actor, role, address, action, outcome, order_no, user_id, target, request_id, requester, requester_role,
	approver, approver_role, rule, case_id, credits, days, amount, currency, reason, ticket, before, after, detail, message`

// List gives a page of entries, newest first, sealed or not.
func List(ctx context.Context, db *postgres.DB, by authz.Actor, f Filter, zone *time.Location, before postgres.Cursor) (postgres.Page[Entry], error) {
	if err := Require(ctx, db, by, authz.ReadAudit, Entry{Action: ViewAudit}); err != nil {
		return postgres.Page[Entry]{}, err
	}
	days, err := period.Parse(f.From, f.To, zone)
	if err != nil {
		return postgres.Page[Entry]{}, err
	}
	query := f.restrict(db.NewSelect().ColumnExpr(shown))
	if days.Restrict(query, "at"); before.ID != 0 {
		query.Where("(at, id) < (?, ?)", before.At, before.ID)
	}
	var entries []Entry
	if err := query.Order("at DESC", "id DESC").Limit(postgres.PageSize+1).Scan(ctx, &entries); err != nil {
		return postgres.Page[Entry]{}, fmt.Errorf("list the audit log: %w", err)
	}
	return postgres.NewPage(entries, func(e Entry) postgres.Cursor { return postgres.Cursor{At: e.At, ID: e.ID} }), nil
}

// Story is one entry, with what the other entries of its request add to it. It is all read from the log.
type Story struct {
	Entry
	// Steps are the request's entries, oldest first.
	Steps []Entry
	// Asked, Decided and Ended are those steps, and Result is the provider's word on a refund. Each is zero if there is none.
	Asked, Decided, Ended, Result Entry
}

// maxSteps bounds a story that refused attempts have made long.
const maxSteps = 200

// Tell reads the story of an entry.
func Tell(ctx context.Context, db *postgres.DB, by authz.Actor, id int64) (story Story, err error) {
	if err := Require(ctx, db, by, authz.ReadAudit, Entry{Action: ViewAudit}); err != nil {
		return story, err
	}
	err = db.NewSelect().Table("audit").ColumnExpr(shown).Where("id = ?", id).Scan(ctx, &story.Entry)
	if errors.Is(err, sql.ErrNoRows) {
		return story, fault.New(fault.NotFound, "no_page")
	}
	if err == nil && story.RequestID != 0 {
		err = db.NewSelect().Table("audit").ColumnExpr(shown).Where("request_id = ? AND request_id <> 0", story.RequestID).
			OrderExpr("outcome = ?, id", Refused).Limit(maxSteps).Scan(ctx, &story.Steps)
	}
	slices.SortFunc(story.Steps, func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) })
	for _, step := range story.Steps {
		switch {
		case step.Outcome == Refused || step.Action == Collect:
		case step.Action == RefundResult:
			story.Result = step
		case step.Outcome == Requested:
			story.Asked = step
		case step.Outcome == Approved || step.Outcome == Rejected:
			story.Decided = step
		default:
			story.Ended = step
		}
	}
	return story, err
}
