package casework

import (
	"context"
	"fmt"
	"slices"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
)

// Queue is the open cases of one kind.
type Queue struct {
	Kind  order.CaseKind
	Count int64
	// Money has a sum for each currency.
	Money  []money.Amount
	Oldest time.Time
}

// Row is a case in a list.
type Row struct {
	order.Case
	OrderNo string `json:"order_no"`
	// Asked is set while a request about it or its order waits for a lead.
	Asked bool `json:"asked"`
}

// Filter selects cases. The zero value is all that are open.
type Filter struct {
	Kind order.CaseKind
	// Show is empty, or mine, unowned or closed.
	Show string
}

// Shows lists the values of Filter.Show.
var Shows = []string{"", "mine", "unowned", "closed"}

// Board is the queues and a page of cases.
type Board struct {
	Queues []Queue
	postgres.Page[Row]
}

const selectRows = `c.*, (SELECT order_no FROM orders WHERE id = c.order_id),
	(SELECT true FROM requests r WHERE (r.order_id = c.order_id OR r.case_id = c.id) AND r.state = 'pending' LIMIT 1) AS asked`

// Board lists open cases oldest first, and closed ones newest first.
func (d Desk) Board(ctx context.Context, by authz.Actor, f Filter, after postgres.Cursor) (board Board, err error) {
	if err := audit.Require(ctx, d.DB, by, authz.ReadOrders, audit.Entry{Action: audit.ViewCases}); err != nil {
		return board, err
	}
	if !slices.Contains(Shows, f.Show) || (f.Kind != "" && !slices.Contains(order.CaseKinds, f.Kind)) {
		return board, fault.New(fault.NotFound, "no_page")
	}
	list := d.DB.NewSelect().TableExpr("cases c").ColumnExpr(selectRows).Limit(postgres.PageSize + 1)
	if f.Kind != "" {
		list.Where("kind = ?", f.Kind)
	}
	switch f.Show {
	case "closed":
		list.Where("closed_at IS NOT NULL AND (?0 = 0 OR id < ?0)", after.ID).Order("id DESC")
	case "mine", "unowned":
		list.Where("owner = ?", map[string]string{"mine": by.Email}[f.Show])
		fallthrough
	default:
		list.Where("closed_at IS NULL AND id > ?", after.ID).Order("id")
	}
	var found struct {
		Sums []struct {
			money.Amount
			Kind   order.CaseKind
			Count  int64
			Oldest time.Time
		}
		Rows []Row
	}
	err = d.DB.Read(ctx, &found, `SELECT json_build_object('rows', (SELECT json_agg(r) FROM (?) r), 'sums', (SELECT json_agg(q ORDER BY currency) FROM case_queues q))`, list)
	if err != nil {
		return board, fmt.Errorf("list cases: %w", err)
	}
	for _, kind := range order.CaseKinds {
		queue := Queue{Kind: kind}
		for _, sum := range found.Sums {
			if sum.Kind != kind {
				continue
			}
			if queue.Count == 0 || sum.Oldest.Before(queue.Oldest) {
				queue.Oldest = sum.Oldest
			}
			if queue.Count += sum.Count; sum.Minor > 0 {
				queue.Money = append(queue.Money, sum.Amount)
			}
		}
		board.Queues = append(board.Queues, queue)
	}
	board.Page = postgres.NewPage(found.Rows, func(r Row) postgres.Cursor { return postgres.Cursor{At: r.OpenedAt, ID: r.ID} })
	return board, nil
}

// File is one case with what people have done about it.
type File struct {
	Case *order.Case
	// OrderNo is the case's order, or the one that its money was attached to.
	OrderNo string `json:"order_no"`
	// Events are its own history, and for stray money its notices, newest first.
	Events     []order.Event `json:"events"`
	Runbooks   cases.Runbooks
	Colleagues []string
}

// Read loads a case.
func (d Desk) Read(ctx context.Context, by authz.Actor, id int64) (file File, err error) {
	if err := audit.Require(ctx, d.DB, by, authz.ReadOrders, audit.Entry{Action: audit.ViewCases, CaseID: id}); err != nil {
		return file, err
	}
	if file.Case, err = cases.Read(ctx, d.DB, id); err != nil {
		return file, err
	}
	err = d.DB.Read(ctx, &file, `SELECT json_build_object(
		'order_no', (SELECT order_no FROM orders WHERE id = coalesce(nullif(?1, 0), (SELECT order_id FROM payments WHERE payment_no = ?2))),
		'events', (SELECT json_agg(e) FROM (SELECT * FROM (SELECT * FROM events WHERE case_id = ?0
			UNION ALL SELECT * FROM events WHERE order_id = ?1 AND at = ?3 AND case_id IS NULL AND kind IN ('case.opened', 'note.added')
			UNION ALL SELECT * FROM events WHERE ?1 = 0 AND order_id IS NULL AND payment_no = ?2 OFFSET 0) own ORDER BY id DESC LIMIT 200) e))`,
		id, file.Case.OrderID, file.Case.PaymentNo, file.Case.OpenedAt)
	if err == nil {
		file.Runbooks, err = cases.ReadRunbooks(ctx, d.DB, file.Case.Kind)
	}
	if err == nil {
		file.Colleagues, err = staff.Able(ctx, d.DB, authz.Repair)
	}
	if err != nil {
		return file, fmt.Errorf("read case %d: %w", id, err)
	}
	return file, nil
}
