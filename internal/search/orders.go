package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

// Row is an order in a list.
type Row struct {
	ID     int64  `json:"id"`
	No     string `json:"order_no"`
	UserID string `json:"user_id"`
	SKU    string `json:"sku"`
	Name   string `json:"name"`
	money.Amount
	State      order.State           `json:"state"`
	CreatedAt  time.Time             `json:"created_at"`
	Deliveries []order.DeliveryState `json:"deliveries"`
	// Automatic is set if a subscription or an agent made it.
	Automatic bool `json:"automatic"`
	// Case is the kind of its newest open case; empty if it has none.
	Case order.CaseKind `json:"open_case"`
}

func (r Row) cursor() postgres.Cursor { return postgres.Cursor{At: r.CreatedAt, ID: r.ID} }

// Filter selects orders, as typed. Empty fields select everything.
type Filter struct {
	State  order.State `json:"state,omitempty"`
	UserID string      `json:"user,omitempty"`
	From   string      `json:"from,omitempty"`
	To     string      `json:"to,omitempty"`
	// Amount is in major units, and Around is a time within an hour of which the order was made.
	Amount string `json:"amount,omitempty"`
	Around string `json:"around,omitempty"`
	// WithCase keeps the orders that have an open case.
	WithCase bool   `json:"open_case,omitempty"`
	Provider string `json:"provider,omitempty"`
	// Cause names one of the Backlogs.
	Cause string `json:"cause,omitempty"`
	// Signal keeps the orders for which the health page counted it, from Since up to Until.
	Signal string `json:"signal,omitempty"`
	Since  string `json:"since,omitempty"`
	Until  string `json:"until,omitempty"`
	// Incident keeps the orders that it affects.
	Incident int64 `json:"incident,omitempty"`

	// madeSince, if set, leaves out older orders.
	madeSince time.Time
}

// restrict applies the filter to a query on the table orders.
func (f Filter) restrict(ctx context.Context, db *postgres.DB, query *bun.SelectQuery, zone *time.Location) error {
	days, err := period.Parse(f.From, f.To, zone)
	if days.Restrict(query, "created_at"); f.UserID != "" {
		query.Where("user_id = (SELECT user_id FROM accounts WHERE lower(user_id) = lower(?0) ORDER BY user_id = ?0 DESC LIMIT 1)", f.UserID)
	}
	if f.WithCase {
		query.Where("open_case IS NOT NULL")
	}
	return cmp.Or(err, f.restrictTime(query, zone), f.restrictAmount(ctx, db, query), restrictState(query, f.State), f.restrictTrouble(query, zone))
}

// Orders gives a page of orders, newest first.
func Orders(ctx context.Context, db *postgres.DB, by authz.Actor, f Filter, zone *time.Location, before postgres.Cursor) (page postgres.Page[Row], err error) {
	if err := audit.Require(ctx, db, by, authz.ReadOrders, audit.Entry{Action: audit.ListOrders}); err != nil {
		return page, err
	}
	for orders := 300; ; orders *= 8 {
		if f.madeSince, err = f.reach(ctx, db, orders, before, zone); err != nil {
			return page, fmt.Errorf("list orders: %w", err)
		}
		rows, err := f.newest(ctx, db, zone, before)
		if err != nil || len(rows) > postgres.PageSize || f.madeSince.IsZero() {
			return postgres.NewPage(rows, Row.cursor), err
		}
	}
}

func (f Filter) newest(ctx context.Context, db *postgres.DB, zone *time.Location, before postgres.Cursor) (rows []Row, err error) {
	onePage := func(query *bun.SelectQuery) *bun.SelectQuery {
		return query.Column("id").Order("created_at DESC", "id DESC").Limit(postgres.PageSize + 1)
	}
	query := onePage(db.NewSelect().Table("orders"))
	if err := f.restrict(ctx, db, query, zone); err != nil {
		return nil, err
	}
	if before.ID != 0 {
		query.Where("(created_at, id) < (?, ?)", before.At, before.ID)
	}
	if f.Amount != "" && f.State == "" && !f.WithCase {
		// The index of amounts goes by state, so each state's newest are merged.
		query = onePage(db.NewSelect().TableExpr("unnest(CAST(? AS text[])) each, LATERAL (?) o", pgdialect.Array(order.States), query.Column("created_at").Where("state = each")))
	}
	read := db.Read
	if f == (Filter{State: f.State, From: f.From, To: f.To}) {
		read = db.ReadShared // Any other filter may take long, and would hold up the reads that it travelled with.
	}
	if err := read(ctx, &rows, "SELECT read_rows(ARRAY(?))", query); err != nil {
		return nil, fmt.Errorf("list orders: %w", err)
	}
	return rows, nil
}

func restrictState(query *bun.SelectQuery, state order.State) error {
	if state == "" {
		return nil
	}
	if !slices.Contains(order.States, state) {
		return fault.Field("state", "one_of", "created, paying, paid, failed, closed, review")
	}
	query.Where("state = ?", state)
	return nil
}
