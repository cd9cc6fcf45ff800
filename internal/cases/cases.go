// Package cases keeps the work that only a person can finish.
package cases

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uptrace/bun"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

// Open opens a case on a locked order. If one of the kind is open, the money at stake can only grow.
func Open(tx *postgres.Tx, o *order.Order, c order.Case, actor string) {
	if open := o.Case(c.Kind); open != nil {
		if c.Minor > open.Minor {
			restake(tx, open, c.Minor)
		}
		return
	}
	c.OrderID, c.UserID, c.Owner, c.OpenedAt = o.ID, o.UserID, actor, tx.Now
	o.Cases = append(o.Cases, c)
	insert(tx, c)
	orderdb.Append(tx, o.ID, order.Event{
		Kind: order.CaseOpened, Source: order.By(actor), Actor: actor, Detail: order.Detail{Case: c.Kind, Money: c.Amount},
	})
}

// OpenUnmatched opens a case for a provider's trade that belongs to no order; c holds what one notice says was
// paid and refunded. A repeat does not reopen a case that people have ended, unless it says that more was paid.
func OpenUnmatched(ctx context.Context, tx *postgres.Tx, c order.Case) error {
	LockTrade(tx, c.TradeNo)
	var known struct{ Paid, Refunded int64 }
	err := tx.Read(ctx, &known, `SELECT json_build_object('paid', coalesce(max(amount + refunded), -1), 'refunded', max(refunded)) FROM cases
		WHERE order_id IS NULL AND lower(trade_no) = lower(?0) AND trade_no = ?0 AND provider = ?1`, c.TradeNo, c.Provider)
	if c.Minor > known.Paid {
		insert(tx, c)
	}
	paid := max(c.Minor, known.Paid)
	refunded := min(paid, max(c.Refunded, known.Refunded))
	tx.Write(`UPDATE cases SET amount = ?, refunded = ?, currency = coalesce(nullif(?, ''), currency)
		WHERE trade_no = ? AND provider = ? AND order_id IS NULL AND closed_at IS NULL`, paid-refunded, refunded, c.Currency, c.TradeNo, c.Provider)
	return err
}

// LockTrade makes all that could give a provider's trade an order or a case take turns.
func LockTrade(tx *postgres.Tx, tradeNo string) { tx.Lock("trade " + tradeNo) }

// OpenAlone opens a case that has no order, unless its trade number has one of the kind.
func OpenAlone(tx *postgres.Tx, c order.Case) { insert(tx, c) }

// ResolveAlone closes such a case, if there is one, and gives what it knew to have been refunded.
func ResolveAlone(ctx context.Context, tx *postgres.Tx, kind order.CaseKind, provider, tradeNo string) (refunded int64, err error) {
	LockTrade(tx, tradeNo)
	err = tx.Read(ctx, &refunded, `WITH closed AS (UPDATE cases SET closed_at = ?, resolution = ?
		WHERE trade_no = ? AND provider = ? AND kind = ? AND order_id IS NULL AND closed_at IS NULL RETURNING refunded)
		SELECT to_json(coalesce(max(refunded), 0)) FROM closed`, tx.Now, order.CauseGone, tradeNo, provider, kind)
	return refunded, err
}

func insert(tx *postgres.Tx, c order.Case) {
	tx.Write(`INSERT INTO cases (kind, order_id, user_id, provider, account, trade_no, payment_no, amount, currency, owner, opened_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		c.Kind, bun.NullZero(c.OrderID), c.UserID, c.Provider, c.Account, c.TradeNo, c.PaymentNo, c.Minor, c.Currency, c.Owner, tx.Now)
}

// row selects a case. One opened in this transaction has no id yet.
func row(c *order.Case) bun.Safe {
	if c.ID != 0 {
		return bun.Safe(fmt.Sprintf("id = %d", c.ID))
	}
	return bun.Safe(fmt.Sprintf("order_id = %d AND kind = '%s' AND closed_at IS NULL", c.OrderID, c.Kind))
}

func restake(tx *postgres.Tx, c *order.Case, minor int64) {
	c.Minor = minor
	tx.Write("UPDATE cases SET amount = ? WHERE ?", minor, row(c))
}

// Refresh brings a locked order's cases in step with its money, and closes those whose cause has gone.
func Refresh(tx *postgres.Tx, o *order.Order) {
	for _, c := range slices.Clone(o.Cases) {
		if stake, stands := o.Stake(c); !stands {
			Resolve(tx, o, c.Kind, order.CauseGone)
		} else if stake != c.Amount {
			restake(tx, o.Case(c.Kind), stake.Minor)
		}
	}
}

// Resolve closes a locked order's case of the kind, if it has one.
func Resolve(tx *postgres.Tx, o *order.Order, kind order.CaseKind, how order.Resolution) {
	if c := o.Case(kind); c != nil {
		Close(tx, o, *c, how, "", "")
	}
}

// ResolveEach closes the cases that a query gives the ids of. None of them may have an order.
func ResolveEach(tx *postgres.Tx, query bun.Safe) {
	tx.Write("UPDATE cases SET closed_at = ?, resolution = ? WHERE id IN (?)", tx.Now, order.CauseGone, query)
}

// Close ends an open case. Its order must be locked; o is nil for a case that has none.
func Close(tx *postgres.Tx, o *order.Order, c order.Case, how order.Resolution, actor, text string) {
	if o != nil {
		o.Cases = slices.DeleteFunc(o.Cases, func(open order.Case) bool { return open.Kind == c.Kind })
	}
	tx.Write("UPDATE cases SET closed_at = ?, resolution = ? WHERE ?", tx.Now, how, row(&c))
	orderdb.Append(tx, c.OrderID, order.Event{
		Kind: order.CaseClosed, CaseID: c.ID, Source: order.By(actor), Actor: actor, Detail: order.Detail{Case: c.Kind, Resolution: how, Text: text},
	})
}

// Assign gives a held case to its next owner.
func Assign(tx *postgres.Tx, c *order.Case, owner, actor string) {
	tx.Write("UPDATE cases SET owner = ? WHERE id = ?", owner, c.ID)
	orderdb.Append(tx, c.OrderID, order.Event{
		Kind: order.CaseAssigned, CaseID: c.ID, Source: order.FromStaff, Actor: actor, Detail: order.Detail{Case: c.Kind, Owner: owner},
	})
}

// Read reads a case, open or closed.
func Read(ctx context.Context, db postgres.Reader, id int64) (*order.Case, error) {
	return read(ctx, db, id, "")
}

// Hold reads a case and keeps it from changing until the transaction ends. Lock its order first.
func Hold(ctx context.Context, tx *postgres.Tx, id int64) (*order.Case, error) {
	return read(ctx, tx, id, " FOR NO KEY UPDATE")
}

func read(ctx context.Context, db postgres.Reader, id int64, lock string) (c *order.Case, err error) {
	err = db.Read(ctx, &c, "SELECT to_json(c) FROM cases c WHERE id = ?"+lock, id)
	if errors.Is(err, postgres.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "no_case")
	}
	if err != nil {
		return nil, fmt.Errorf("read case %d: %w", id, err)
	}
	return c, nil
}

// Fold sums the changes to each queue into one row.
func Fold(ctx context.Context, db *postgres.DB) error {
	_, err := db.ExecContext(ctx, `WITH folded AS (DELETE FROM case_changes WHERE ctid = ANY (ARRAY(SELECT ctid FROM case_changes FOR UPDATE SKIP LOCKED)) RETURNING *)
		INSERT INTO case_changes SELECT kind, currency, sum(count), sum(amount) FROM folded GROUP BY 1, 2`)
	return err
}
