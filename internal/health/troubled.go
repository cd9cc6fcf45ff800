package health

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/money"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

// Cause is why an order was troubled, and the search signal that lists such orders.
type Cause struct{ Name, Signal string }

// Causes are in the order of the report. An order counts once under each that it had.
var Causes = []Cause{
	{"buyer_left", "left"}, {"no_notice", "by_query"}, {"query_failed", "query_failed"}, {"not_delivered", "delivery_failed"}, {"charged_twice", "paid_twice"},
}

// Week is the report of troubled orders, from a Monday.
type Week struct {
	period.Period
	Rows []Troubled
}

// Troubled is one cause's orders in a week.
type Troubled struct {
	Cause
	Orders int64 `json:"orders"`
	// Open counts those that are still unfinished, or have a case.
	Open  int64          `json:"open"`
	Money []money.Amount `json:"money"`
}

// weekOf gives the week that holds a day, or today.
func weekOf(day string, now time.Time) (period.Period, error) {
	p, err := period.Parse(cmp.Or(day, now.Format(time.DateOnly)), "", now.Location())
	p.Start = p.Start.AddDate(0, 0, -(int(p.Start.Weekday())+6)%7)
	p.End = p.Start.AddDate(0, 0, 7)
	return p, err
}

// troubled has a row for each cause and order.
func troubled(db *bun.DB, p period.Period) *bun.SelectQuery {
	var parts []string
	for place, c := range Causes {
		parts = append(parts, fmt.Sprintf(`SELECT %d AS place, '%s' AS cause, order_id, max(provider) AS provider, min(at) AS first_at FROM signals(?0, ?1)
			WHERE signal = '%s' GROUP BY order_id`, place, c.Name, c.Signal))
	}
	return db.NewSelect().TableExpr("("+strings.Join(parts, " UNION ALL ")+") t JOIN orders o ON o.id = t.order_id", p.Start, p.End)
}

// An order whose delivery has failed has a case.
const stillOpen = `(o.state NOT IN ('paid', 'closed') OR o.open_case IS NOT NULL OR o.id IN (SELECT order_id FROM deliveries WHERE state = 'pending'))`

// ReadWeek sums the week that holds a day, in now's zone.
func ReadWeek(ctx context.Context, db *postgres.DB, by authz.Actor, day string, now time.Time) (w Week, err error) {
	if err := mayRead(ctx, db, by); err != nil {
		return w, err
	}
	if w.Period, err = weekOf(day, now); err != nil {
		return w, err
	}
	var found map[string]Troubled
	err = db.Read(ctx, &found, `SELECT coalesce(json_object_agg(cause, c), '{}') FROM (SELECT cause, sum(orders) AS orders, sum(open) AS open,
		json_agg(json_build_object('amount', amount, 'currency', currency) ORDER BY currency) AS money FROM (?) s GROUP BY cause) c`,
		troubled(db.DB, w.Period).ColumnExpr("cause, currency, count(*) AS orders, sum(amount) AS amount, count(*) FILTER (WHERE "+stillOpen+") AS open").Group("cause", "currency"))
	for _, cause := range Causes {
		row := found[cause.Name]
		row.Cause = cause
		w.Rows = append(w.Rows, row)
	}
	return w, err
}

var troubledColumns = []export.Column{
	{Name: "cause"}, {Name: "order_no"}, {Name: "first_seen", Kind: export.Time, SQL: "first_at"}, {Name: "created_at", Kind: export.Time}, {Name: "time_zone", Kind: export.Zone},
	{Name: "user_id"}, {Name: "subject", SQL: "name"}, {Name: "provider"}, {Name: "currency"}, {Name: "amount", Kind: export.Money}, {Name: "state"},
	{Name: "still_open", SQL: "CASE WHEN " + stillOpen + " THEN 'yes' ELSE 'no' END"},
}

// ExportWeek streams the orders behind ReadWeek. It is itself logged.
func ExportWeek(ctx context.Context, db *postgres.DB, by authz.Actor, day string, now time.Time, format export.Format, out io.Writer) error {
	p, err := weekOf(day, now)
	filter := map[string]string{"report": "troubled", "week": p.Start.Format(time.DateOnly)}
	return audit.ExportTable(ctx, db, by, authz.ExportOrders, audit.ExportReport, filter, format, out, func() (export.Table, error) {
		return export.Table{Columns: troubledColumns, Query: troubled(db.Long, p).Order("place", "first_at", "o.id"), Zone: now.Location(), TotalsBy: []string{"cause"}}, err
	})
}
