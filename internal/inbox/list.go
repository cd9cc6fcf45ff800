package inbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

// Notice is a line of the inbox.
type Notice struct {
	order.Event
	OrderNo string `json:"order_no"`
	// Reason and Copies are set for notices that could not be verified; nothing that those say is known to be true.
	Reason string `json:"reason"`
	Copies int    `json:"copies"`
}

// Filter selects notices, as typed. Empty fields select everything.
type Filter struct {
	Receipt order.Receipt
	// Number is an order, payment or trade number.
	Number   string
	From, To string
}

// List gives a page of notices, newest first.
func List(ctx context.Context, db *postgres.DB, by authz.Actor, f Filter, zone *time.Location, before postgres.Cursor) (page postgres.Page[Notice], err error) {
	if err := audit.Require(ctx, db, by, authz.ReadOrders, audit.Entry{Action: audit.ViewInbox}); err != nil {
		return page, err
	}
	days, err := period.Parse(f.From, f.To, zone)
	if err != nil {
		return page, err
	}
	receipts := order.Receipts
	if f.Receipt != "" {
		if receipts = []order.Receipt{f.Receipt}; !slices.Contains(order.Receipts, f.Receipt) {
			return page, fault.Field("receipt", "one_of", "accepted, repeated, rejected, unmatched")
		}
	}
	narrow := func(query *bun.SelectQuery) *bun.SelectQuery {
		days.Restrict(query, "at")
		if before.ID != 0 {
			query.Where("(at, id) < (?, ?)", before.At, before.ID)
		}
		if f.Number != "" {
			query.Where(`order_id = ANY (ARRAY(SELECT order_id FROM orders_named(?0)))
				OR (order_id IS NULL AND payment_no = ANY (ARRAY[?0, ?1] || ARRAY(SELECT payment_no FROM cases WHERE order_id IS NULL AND lower(trade_no) = lower(?0))))`, f.Number, strings.ToUpper(f.Number))
			// A handful of rows match. Sorting by an expression stops the planner from walking the whole inbox for them.
			return query.OrderExpr("at + interval '0' DESC, id DESC").Limit(postgres.PageSize + 1)
		}
		return query.Order("at DESC", "id DESC").Limit(postgres.PageSize + 1)
	}
	verified := narrow(db.NewSelect().Table("events").ColumnExpr("id, order_id, subscription_no, at, kind, code, payment_no, receipt, detail").
		Where("receipt <> '' AND receipt = wanted"))
	unverified := narrow(db.NewSelect().Table("rejections").Where("?", slices.Contains(receipts, order.Rejected)).
		ColumnExpr("id, order_id, at, payment_no, 'rejected' AS receipt, reason, copies, json_build_object('provider', provider, 'digest', digest) AS detail"))

	var found struct{ Verified, Unverified []Notice }
	err = db.Read(ctx, &found, `SELECT json_build_object(
		'verified', (SELECT json_agg(n) FROM (SELECT e.*, (SELECT order_no FROM orders WHERE id = e.order_id) FROM unnest(CAST(? AS text[])) wanted, LATERAL (?) e
			ORDER BY at DESC, id DESC LIMIT ?) n),
		'unverified', (SELECT json_agg(n) FROM (SELECT r.*, (SELECT order_no FROM orders WHERE id = r.order_id) FROM (?) r) n))`,
		pgdialect.Array(receipts), verified, postgres.PageSize+1, unverified)
	if err != nil {
		return page, fmt.Errorf("list notices: %w", err)
	}
	all := slices.Concat(found.Verified, found.Unverified)
	slices.SortFunc(all, func(a, b Notice) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(b.ID, a.ID)) })
	return postgres.NewPage(all, func(n Notice) postgres.Cursor { return postgres.Cursor{At: n.At, ID: n.ID} }), nil
}
