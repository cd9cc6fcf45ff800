// Package ledger keeps each user's credits and membership, as a balance and the append-only entries behind it.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/uptrace/bun"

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
	Usage        Kind = "usage"
	Compensation Kind = "compensation"
	// Adjustment takes away credits that were given by mistake.
	Adjustment Kind = "adjustment"
	// Refund takes back what refunded money had bought, and Restored undoes that when the refund fails.
	Refund   Kind = "refund"
	Restored Kind = "restored"
)

// Entry is one change to an account.
type Entry struct {
	// Key names the cause. Booking it twice fails the transaction.
	Key     string
	UserID  string
	OrderID int64
	Kind    Kind
	// Code is the reason code of a compensation.
	Code    string
	Credits int64
	Days    int
}

// OpenAccount makes sure that the user has an account.
func OpenAccount(tx *postgres.Tx, userID string) {
	tx.Write("INSERT INTO accounts (user_id) VALUES (?) ON CONFLICT DO NOTHING", userID)
}

// Book adds an entry and moves the account with it. Days that are bought or granted extend a running
// membership, or start one now. Those of a refund only move its end.
func Book(tx *postgres.Tx, e Entry) {
	var notBefore time.Time
	if e.Kind == Purchase || e.Kind == Compensation {
		notBefore = tx.Now
	}
	tx.Write(`WITH account AS (
			UPDATE accounts SET credits = credits + ?4,
				member_until = CASE WHEN ?5 = 0 THEN member_until ELSE least(greatest(member_until, ?7) + ?5 * interval '24 hours', '9999-01-01') END
			WHERE user_id = ?1 RETURNING credits, member_until)
		INSERT INTO ledger (key, user_id, order_id, kind, credits, days, at, code, balance, member_until)
		SELECT ?0, ?1, ?2, ?3, ?4, ?5, ?6, ?8, credits, member_until FROM account`,
		e.Key, e.UserID, bun.NullZero(e.OrderID), e.Kind, e.Credits, e.Days, tx.Now, postgres.Time(notBefore), e.Code)
}

// Balance is an account, with what limits its use.
type Balance struct {
	Account
	// Held is reserved for calls that are under way.
	Held       int64  `json:"held"`
	DailyLimit *int64 `json:"daily_limit"`
	// GraceUntil is set while a subscription keeps the user a member, though its renewal is unpaid.
	GraceUntil time.Time `json:"grace_until"`
}

// ReadBalance reads one. A user whom we have never seen holds nothing.
func ReadBalance(ctx context.Context, db *postgres.DB, userID string) (Balance, error) {
	balance := Balance{Account: Account{UserID: userID}}
	err := db.Read(ctx, &balance, "SELECT read_balance(?, ?)", userID, db.Now())
	if err != nil && !errors.Is(err, postgres.ErrNotFound) {
		return balance, fmt.Errorf("read balance: %w", err)
	}
	return balance, nil
}

// Standing is a user's account, with what was granted and taken back on one of their orders.
type Standing struct {
	Account
	GrantedCredits int64 `json:"granted_credits"`
	GrantedDays    int   `json:"granted_days"`
	TakenCredits   int64 `json:"taken_credits"`
	TakenDays      int   `json:"taken_days"`
	// Adjusted is the credits that were taken away with no refund.
	Adjusted int64 `json:"adjusted"`
}

// ReadStanding reads a standing. In a transaction, the account cannot change until it ends.
func ReadStanding(ctx context.Context, db postgres.Reader, userID string, orderID int64) (s Standing, err error) {
	lock := ""
	if _, inTransaction := db.(*postgres.Tx); inTransaction {
		lock = "FOR NO KEY UPDATE"
	}
	err = db.Read(ctx, &s, `SELECT to_json(s) FROM (SELECT * FROM (SELECT * FROM accounts WHERE user_id = ? `+lock+`) account, adjustments_of(?)) s`, userID, orderID)
	if err != nil {
		return s, fmt.Errorf("read a user's standing: %w", err)
	}
	return s, nil
}

// OpenAccounts is OpenAccount for each user that a query gives.
func OpenAccounts(tx *postgres.Tx, query string) {
	tx.Write("INSERT INTO accounts (user_id) " + query + " ON CONFLICT DO NOTHING")
}
