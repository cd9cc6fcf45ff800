// Package orderdb reads and locks orders, and appends to their history. It changes no order.
//
// Locks are taken in this order: a user's new orders, a subscription, a provider's trade, a chain, a case, a user's account, staff rows.
package orderdb

import (
	"context"
	"errors"
	"fmt"

	"github.com/uptrace/bun"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// ByNo reads an order. It gives a NotFound fault if there is none.
func ByNo(ctx context.Context, db postgres.Reader, no string) (*order.Order, error) {
	return read[*order.Order](ctx, db, "SELECT read_order_by_no(?)", no)
}

// ByID reads an order.
func ByID(ctx context.Context, db postgres.Reader, id int64) (*order.Order, error) {
	return read[*order.Order](ctx, db, "SELECT read_order(?)", id)
}

// ByPayment reads the order that a payment belongs to.
func ByPayment(ctx context.Context, db postgres.Reader, paymentNo string) (*order.Order, error) {
	return read[*order.Order](ctx, db, "SELECT read_order(order_id) FROM payments WHERE payment_no = ?", paymentNo)
}

// PaymentOfTrade is the number of the payment that a provider's trade is recorded on, or empty.
func PaymentOfTrade(ctx context.Context, db postgres.Reader, provider, tradeNo string) (paymentNo string, err error) {
	// With LIMIT 1, the planner would bet on an early match, and read the whole table when there is none.
	err = db.Read(ctx, &paymentNo, `SELECT to_json(coalesce((ARRAY(SELECT payment_no FROM payments
		WHERE provider = ?0 AND (payment_no = ?1 OR (trade_no <> '' AND lower(trade_no) = lower(?1)))))[1], ''))`, provider, tradeNo)
	return paymentNo, err
}

// ByToken reads the order behind a buyer's link, with its chain.
func ByToken(ctx context.Context, db postgres.Reader, token string) (order.Chain, error) {
	return read[order.Chain](ctx, db, "SELECT read_chain_by_token(?)", token)
}

// Lock reads an order's chain, and holds it until the transaction ends.
func Lock(ctx context.Context, tx *postgres.Tx, id int64) (order.Chain, error) {
	chain, err := read[order.Chain](ctx, tx, "SELECT lock_chain(?)", id)
	tx.Restamp()
	return chain, err
}

// LockByPayment is Lock for the order that a payment belongs to.
func LockByPayment(ctx context.Context, tx *postgres.Tx, paymentNo string) (order.Chain, error) {
	chain, err := read[order.Chain](ctx, tx, "SELECT lock_chain_of_payment(?)", paymentNo)
	tx.Restamp()
	return chain, err
}

func read[T any](ctx context.Context, db postgres.Reader, query string, key any) (found T, err error) {
	err = db.Read(ctx, &found, query, key)
	if errors.Is(err, postgres.ErrNotFound) {
		return found, fault.New(fault.NotFound, "no_order")
	}
	if err != nil {
		return found, fmt.Errorf("read order: %w", err)
	}
	return found, nil
}

// Append adds an event to an order's history. Order 0 is for a notice that matches none, and for its case.
func Append(tx *postgres.Tx, orderID int64, e order.Event) {
	tx.Write("CALL add_event(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		bun.NullZero(orderID), bun.NullZero(e.CaseID), bun.NullZero(e.SubscriptionNo), tx.Now, e.Kind, e.Source, e.Actor, e.Code, e.PaymentNo, e.State, e.Receipt, e.Mark, e.Detail.Provider, postgres.JSON(e.Detail))
}

// AppendToEach adds an event to many histories. The query gives each order's id, payment number and state.
func AppendToEach(tx *postgres.Tx, query bun.Safe, kind order.EventKind, source order.Source) {
	tx.Write("INSERT INTO events (order_id, payment_no, state, at, kind, source, detail) SELECT *, ?, ?, ?, '{}' FROM (?) o", tx.Now, kind, source, query)
}
