package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/encoding/json" // Decoding with the standard package was a sixth of the order page's time.
	"github.com/uptrace/bun"
)

// ErrNotFound is returned by Read when the query gives no row or a null.
var ErrNotFound = errors.New("not found")

// Reader runs a query that returns one JSON value, and decodes it. DB and Tx are both Readers.
type Reader interface {
	Read(ctx context.Context, into any, query string, args ...any) error
}

// Tx is a transaction that saves round trips: writes wait, and travel with the next read or before the commit.
type Tx struct {
	// Now is the one time of everything that the transaction writes.
	Now time.Time

	db      *DB
	sql     *sql.Tx
	pending []byte
	// conn is set in a long transaction.
	conn bun.Conn
}

// InTx commits what work wrote, unless it returns an error. If the commit itself fails, the outcome is unknown.
func (db *DB) InTx(ctx context.Context, work func(*Tx) error) error {
	begun, err := db.DB.DB.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	return (&Tx{db: db, sql: begun}).run(ctx, work)
}

func (tx *Tx) run(ctx context.Context, work func(*Tx) error) error {
	begun := tx.sql
	defer func() { _ = begun.Rollback() }()
	tx.Restamp()
	if err := work(tx); err != nil {
		return err
	}
	// COMMIT reports success on a transaction that has already failed; any other statement does not.
	if len(tx.pending) == 0 {
		tx.Write("SELECT 1")
	}
	if _, err := begun.ExecContext(ctx, string(tx.pending)); err != nil {
		return fmt.Errorf("write: %w", err)
	}
	if err := begun.Commit(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

// Restamp reads the clock again, after waiting for a lock, so that history never runs backwards.
func (tx *Tx) Restamp() { tx.Now = tx.db.Now().Truncate(time.Microsecond) }

// Write queues a statement that returns no rows. Its error comes from the next Read, or from InTx.
func (tx *Tx) Write(query string, args ...any) {
	tx.pending = append(tx.db.QueryGen().AppendQuery(tx.pending, query, args...), ";\n"...)
}

// Read implements Reader, after the queued writes.
func (tx *Tx) Read(ctx context.Context, into any, query string, args ...any) error {
	tx.Write(query, args...)
	statements := string(tx.pending)
	tx.pending = tx.pending[:0]
	return decode(tx.sql.QueryRowContext(ctx, statements), into)
}

// SQL is the underlying transaction, for River. It does not see queued writes.
func (tx *Tx) SQL() *sql.Tx { return tx.sql }

// Read implements Reader.
func (db *DB) Read(ctx context.Context, into any, query string, args ...any) error {
	return decode(db.QueryRowContext(ctx, query, args...), into)
}

func decode(row *sql.Row, into any) error {
	var value []byte
	err := row.Scan(&value)
	if errors.Is(err, sql.ErrNoRows) || (err == nil && value == nil) {
		return ErrNotFound
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(value, into)
}

// Lock makes transactions that name the same thing take turns, from their next Read on.
func (tx *Tx) Lock(name string) { tx.Write("CALL lock_name(?)", name) }
