// Package ledger keeps each user's credits and membership, as a balance and the append-only entries behind it.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"paydesk/internal/postgres"
)

// Account is what a user holds.
type Account struct {
	UserID      string    `json:"user_id"`
	Credits     int64     `json:"credits"`
	MemberUntil time.Time `json:"member_until"`
}

// Kind is why an entry was made.
type Kind string

// The kinds of entry.
const (
	Purchase     Kind = "purchase"
	Compensation Kind = "compensation"
)

// Entry is one change to an account.
type Entry struct {
	// Key names the cause. Booking it twice fails the transaction.
	Key     string
	UserID  string
	OrderID int64
	Kind    Kind
	Credits int64
	Days    int
}

// OpenAccount makes sure that the user has an account.
func OpenAccount(tx *postgres.Tx, userID string) {
	tx.Write("INSERT INTO accounts (user_id) VALUES (?) ON CONFLICT DO NOTHING", userID)
}

// Book adds an entry and moves the account with it. Days extend a running membership, or start one now.
func Book(tx *postgres.Tx, e Entry) {
	tx.Write(`WITH account AS (
			UPDATE accounts SET credits = credits + ?4,
				member_until = CASE WHEN ?5 = 0 THEN member_until ELSE least(greatest(member_until, ?6) + ?5 * interval '24 hours', '9999-01-01') END
			WHERE user_id = ?1 RETURNING credits, member_until)
		INSERT INTO ledger (key, user_id, order_id, kind, credits, days, at, balance, member_until)
		SELECT ?0, ?1, ?2, ?3, ?4, ?5, ?6, credits, member_until FROM account`,
		e.Key, e.UserID, e.OrderID, e.Kind, e.Credits, e.Days, tx.Now)
}

// Balance reads an account. A user whom we have never seen holds nothing.
func Balance(ctx context.Context, db postgres.Reader, userID string) (Account, error) {
	account := Account{UserID: userID}
	err := db.Read(ctx, &account, "SELECT to_json(a) FROM accounts a WHERE user_id = ?", userID)
	if err != nil && !errors.Is(err, postgres.ErrNotFound) {
		return account, fmt.Errorf("read balance: %w", err)
	}
	return account, nil
}

// CompensatedFor sums the credits that were granted as compensation on an order.
func CompensatedFor(ctx context.Context, db postgres.Reader, orderID int64) (credits int64, err error) {
	err = db.Read(ctx, &credits,
		"SELECT to_json(coalesce(sum(credits), 0)) FROM ledger WHERE order_id = ? AND kind = 'compensation'", orderID)
	return credits, err
}
