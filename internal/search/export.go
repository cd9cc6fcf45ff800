package search

import (
	"context"
	"io"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/postgres"
)

// The payment is the one that bought the order. Nothing here names the buyer but the merchant's own user ID.
var orderColumns = []export.Column{
	{Name: "order_no"}, {Name: "created_at", Kind: export.Time}, {Name: "paid_at", Kind: export.Time}, {Name: "time_zone", Kind: export.Zone},
	{Name: "user_id"}, {Name: "sku"}, {Name: "subject", SQL: "name"}, {Name: "state"}, {Name: "reason"}, {Name: "currency"},
	{Name: "amount", Kind: export.Money},
	{Name: "amount_received", Kind: export.Money, SQL: "coalesce(received, 0)"}, {Name: "amount_refunded", Kind: export.Money, SQL: "coalesce(refunded, 0)"},
	{Name: "provider", SQL: "coalesce(provider, '')"}, {Name: "payment_no", SQL: "paid_by"}, {Name: "provider_trade_no", SQL: "coalesce(trade_no, '')"},
	{Name: "deliveries", SQL: "array_to_string(ARRAY(SELECT kind || '=' || state FROM deliveries WHERE order_id = orders.id ORDER BY kind), ' ')"},
	{Name: "open_cases", SQL: "array_to_string(ARRAY(SELECT kind FROM cases WHERE order_id = orders.id AND closed_at IS NULL), ' ')"},
}

// Export streams the orders that match, oldest first. It is itself logged.
func Export(ctx context.Context, db *postgres.DB, by authz.Actor, f Filter, zone *time.Location, format export.Format, out io.Writer) error {
	query := db.Long.NewSelect().Table("orders").Order("created_at", "id").TableExpr(`LATERAL (
		SELECT sum(p.amount) FILTER (WHERE p.state = 'succeeded') AS received, sum(p.refunded) AS refunded,
			min(p.provider) FILTER (WHERE p.payment_no = paid_by) AS provider, min(p.trade_no) FILTER (WHERE p.payment_no = paid_by) AS trade_no
		FROM payment_rows p WHERE p.order_id = orders.id) paid`)
	return audit.ExportTable(ctx, db, by, authz.ExportOrders, audit.ExportOrders, f, format, out, func() (export.Table, error) {
		return export.Table{Columns: orderColumns, Query: query, Zone: zone}, f.restrict(ctx, db, query, zone)
	})
}
