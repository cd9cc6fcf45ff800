// Package cases keeps the work that only a person can finish.
package cases

import (
	"slices"

	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

// Open opens a case on a locked order. If one of the kind is open, it updates the money at stake.
func Open(tx *postgres.Tx, o *order.Order, c order.Case) {
	if open := o.Case(c.Kind); open != nil {
		if open.Amount != c.Amount {
			open.Amount = c.Amount
			tx.Write("UPDATE cases SET amount = ?, currency = ? WHERE order_id = ? AND kind = ? AND closed_at IS NULL", c.Minor, c.Currency, o.ID, c.Kind)
		}
		return
	}
	o.Cases = append(o.Cases, c)
	insert(tx, &o.ID, c)
	orderdb.Append(tx, o.ID, order.Event{
		Kind: order.CaseOpened, Source: order.FromSystem, Detail: order.Detail{Case: c.Kind, Money: c.Amount},
	})
}

// OpenUnmatched opens a case for a provider's trade that belongs to no order, unless one is open.
func OpenUnmatched(tx *postgres.Tx, c order.Case) {
	insert(tx, nil, c)
	// A notice that the trade is paid may follow one that held no money.
	tx.Write("UPDATE cases SET amount = ?0 WHERE trade_no = ?1 AND provider = ?2 AND order_id IS NULL AND closed_at IS NULL AND amount < ?0",
		c.Minor, c.TradeNo, c.Provider)
}

func insert(tx *postgres.Tx, orderID *int64, c order.Case) {
	tx.Write(`INSERT INTO cases (kind, order_id, provider, trade_no, payment_no, amount, currency, opened_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		c.Kind, orderID, c.Provider, c.TradeNo, c.PaymentNo, c.Minor, c.Currency, tx.Now)
}

// Resolve closes a locked order's case of the kind, if it has one, because its cause has gone.
func Resolve(tx *postgres.Tx, o *order.Order, kind order.CaseKind) {
	if o.Case(kind) == nil {
		return
	}
	o.Cases = slices.DeleteFunc(o.Cases, func(c order.Case) bool { return c.Kind == kind })
	tx.Write("UPDATE cases SET closed_at = ?, resolution = 'cause_gone' WHERE order_id = ? AND kind = ? AND closed_at IS NULL", tx.Now, o.ID, kind)
	orderdb.Append(tx, o.ID, order.Event{Kind: order.CaseClosed, Source: order.FromSystem, Detail: order.Detail{Case: kind}})
}
