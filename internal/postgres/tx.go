package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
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

// Tx is a transaction that saves round trips: BEGIN and writes wait, and travel with the next read or with COMMIT.
type Tx struct {
	// Now is the one time of everything that the transaction writes.
	Now time.Time

	db      *DB
	conn    bun.Conn
	pending []byte
	// failure outlasts a caller that ignores it: COMMIT reports success on a transaction that has failed.
	failure error
}

// InTx commits what work wrote, unless it returns an error. If the commit itself fails, the outcome is unknown.
func (db *DB) InTx(ctx context.Context, work func(*Tx) error) error {
	return db.inTx(ctx, db.DB, "BEGIN", work)
}

func (db *DB) inTx(ctx context.Context, pool *bun.DB, begin string, work func(*Tx) error) error {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	tx, committed := &Tx{db: db, conn: conn}, false
	defer func() {
		if !committed {
			tx.rollBack(context.WithoutCancel(ctx))
		}
		_ = conn.Close()
	}()
	tx.Write(begin)
	tx.Restamp()
	err = work(tx)
	if err := cmp.Or(err, tx.failure, ctx.Err()); err != nil {
		return err
	}
	if _, err := conn.Conn.ExecContext(ctx, string(tx.pending)+"COMMIT"); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	committed = true
	return nil
}

// rollBack discards a connection that may still be in the transaction.
func (tx *Tx) rollBack(ctx context.Context) {
	if _, err := tx.conn.ExecContext(ctx, "ROLLBACK"); err != nil {
		_ = tx.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}

// Restamp reads the clock again, after waiting for a lock, so that history never runs backwards.
func (tx *Tx) Restamp() { tx.Now = tx.db.Now().Truncate(time.Microsecond) }

// Write queues a statement that returns no rows. Its error comes from the next Read, or from InTx.
func (tx *Tx) Write(query string, args ...any) {
	tx.pending = append(tx.db.QueryGen().AppendQuery(tx.pending, query, args...), ";\n"...)
}

// Read implements Reader, after the queued writes.
func (tx *Tx) Read(ctx context.Context, into any, query string, args ...any) error {
	var value []byte
	if tx.Write(query, args...); tx.failure == nil {
		value, tx.failure = scan(tx.conn.Conn.QueryRowContext(ctx, string(tx.pending)))
	}
	tx.pending = tx.pending[:0]
	return decode(value, tx.failure, into)
}

// Select starts a query of many rows. It does not see queued writes, so the transaction must have read before.
func (tx *Tx) Select() *bun.SelectQuery { return tx.conn.NewSelect() }

// Read implements Reader.
func (db *DB) Read(ctx context.Context, into any, query string, args ...any) error {
	value, err := scan(db.QueryRowContext(ctx, query, args...))
	return decode(value, err, into)
}

func scan(row *sql.Row) (value []byte, err error) {
	if err := row.Scan(&value); !errors.Is(err, sql.ErrNoRows) {
		return value, err
	}
	return nil, nil
}

func decode(value []byte, err error, into any) error {
	if err != nil || value == nil {
		return cmp.Or(err, ErrNotFound)
	}
	return json.Unmarshal(value, into)
}

// Lock makes transactions that name the same thing take turns, from their next Read on.
func (tx *Tx) Lock(name string) { tx.Write("CALL lock_name(?)", name) }
