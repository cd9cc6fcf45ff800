package audit

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/authz"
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

func (f Filter) query(db *bun.DB, zone *time.Location) (*bun.SelectQuery, error) {
	days, err := period.Parse(f.From, f.To, zone)
	if err != nil {
		return nil, err
	}
	query := db.NewSelect().Table("audit")
	days.Restrict(query, "at")
	if f.Person != "" {
		query.Where("actor = ?", strings.ToLower(f.Person))
	}
	if f.Action != "" {
		query.Where("action = ?", f.Action)
	}
	if f.OrderNo != "" {
		query.Where("order_no <> '' AND lower(order_no) = lower(?)", f.OrderNo)
	}
	if f.Outcome != "" {
		query.Where("outcome = ?", f.Outcome)
	}
	return query, nil
}

// List gives a page of entries, newest first.
func List(ctx context.Context, db *postgres.DB, by authz.Actor, f Filter, zone *time.Location, before postgres.Cursor) (postgres.Page[Entry], error) {
	if err := Require(ctx, db, by, authz.ReadAudit, Entry{Action: ViewAudit}); err != nil {
		return postgres.Page[Entry]{}, err
	}
	query, err := f.query(db.DB, zone)
	if err != nil {
		return postgres.Page[Entry]{}, err
	}
	if before.ID != 0 {
		query.Where("(at, id) < (?, ?)", before.At, before.ID)
	}
	var entries []Entry
	if err := query.Order("at DESC", "id DESC").Limit(postgres.PageSize+1).Scan(ctx, &entries); err != nil {
		return postgres.Page[Entry]{}, fmt.Errorf("list the audit log: %w", err)
	}
	return postgres.NewPage(entries, func(e Entry) postgres.Cursor { return postgres.Cursor{At: e.At, ID: e.ID} }), nil
}
