package search

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/ledger"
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
	Name   string `json:"name"`
	money.Amount
	State      order.State           `json:"state"`
	CreatedAt  time.Time             `json:"created_at"`
	Deliveries []order.DeliveryState `json:"deliveries"`
	// Case is the kind of its newest open case; empty if it has none.
	Case order.CaseKind `json:"open_case"`
}

func (r Row) cursor() postgres.Cursor { return postgres.Cursor{At: r.CreatedAt, ID: r.ID} }

// Filter selects orders, as typed. Empty fields select everything.
type Filter struct {
	State    order.State
	UserID   string
	From, To string
	// WithCase keeps the orders that have an open case.
	WithCase bool
}

// Orders gives a page of orders, newest first.
func Orders(ctx context.Context, db *postgres.DB, by authz.Actor, f Filter, zone *time.Location, before postgres.Cursor) (page postgres.Page[Row], err error) {
	if err := audit.Require(ctx, db, by, authz.ReadOrders, audit.Entry{Action: audit.ListOrders}); err != nil {
		return page, err
	}
	days, err := period.Parse(f.From, f.To, zone)
	if err != nil {
		return page, err
	}
	query := db.NewSelect().Table("orders").Column("id").Limit(postgres.PageSize + 1)
	days.Restrict(query, "created_at")
	if f.State != "" {
		if !slices.Contains(order.States, f.State) {
			return page, fault.Field("state", "one_of", "created, paying, paid, failed, closed, review")
		}
		query.Where("state = ?", f.State)
	}
	if f.UserID != "" {
		query.Where("user_id = ?", f.UserID)
	}
	if f.WithCase {
		// By id, the index of open cases gives the order, so nothing needs sorting.
		query.Where("id IN (SELECT order_id FROM cases WHERE closed_at IS NULL AND order_id < ?)", upperBound(before.ID)).Order("id DESC")
	} else if query.Order("created_at DESC", "id DESC"); before.ID != 0 {
		query.Where("(created_at, id) < (?, ?)", before.At, before.ID)
	}
	var rows []Row
	if err := db.Read(ctx, &rows, "SELECT read_rows(ARRAY(?))", query); err != nil {
		return page, fmt.Errorf("list orders: %w", err)
	}
	return postgres.NewPage(rows, Row.cursor), nil
}

func upperBound(id int64) int64 {
	if id == 0 {
		return math.MaxInt64
	}
	return id
}

// LedgerRow is a ledger entry in a list.
type LedgerRow struct {
	ID          int64       `json:"id"`
	At          time.Time   `json:"at"`
	Kind        ledger.Kind `json:"kind"`
	OrderNo     string      `json:"order_no"`
	Credits     int64       `json:"credits"`
	Days        int         `json:"days"`
	Balance     int64       `json:"balance"`
	MemberUntil time.Time   `json:"member_until"`
}

// User is an account with its newest orders and a page of its ledger.
type User struct {
	ledger.Account
	Orders postgres.Page[Row]
	Ledger postgres.Page[LedgerRow]
}

// ReadUser loads a user and logs the look, in one round trip. before pages the ledger.
func ReadUser(ctx context.Context, db *postgres.DB, by authz.Actor, userID string, before postgres.Cursor) (User, error) {
	var found struct {
		Account ledger.Account `json:"account"`
		Orders  []Row          `json:"orders"`
		Ledger  []LedgerRow    `json:"ledger"`
	}
	err := audit.Look(ctx, db, by, audit.Entry{Action: audit.ViewUser, UserID: userID}, &found,
		"read_user(?, ?, ?)", userID, upperBound(before.ID), postgres.PageSize+1)
	if errors.Is(err, postgres.ErrNotFound) {
		return User{}, fault.New(fault.NotFound, "no_user")
	}
	if err != nil {
		return User{}, fmt.Errorf("read a user: %w", err)
	}
	return User{
		Account: found.Account, Orders: postgres.NewPage(found.Orders, Row.cursor),
		Ledger: postgres.NewPage(found.Ledger, func(r LedgerRow) postgres.Cursor { return postgres.Cursor{At: r.At, ID: r.ID} }),
	}, nil
}
