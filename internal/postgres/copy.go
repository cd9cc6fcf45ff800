package postgres

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/uptrace/bun/driver/pgdriver"
)

// InLongTx is InTx for a whole file: it has no time limit, more memory, and can Copy.
func (db *DB) InLongTx(ctx context.Context, work func(*Tx) error) error {
	return db.inTx(ctx, db.Long, "BEGIN; SET LOCAL work_mem = '96MB'", work)
}

// Flush runs the queued writes.
func (tx *Tx) Flush(ctx context.Context) error {
	return tx.Read(ctx, new(bool), "SELECT to_json(true)")
}

// CopyRow builds one row for Copy.
type CopyRow struct{ line []byte }

var copyEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

// Text adds columns of text, which must be Storable.
func (r *CopyRow) Text(values ...string) *CopyRow {
	for _, value := range values {
		r.line = append(append(r.line, copyEscapes.Replace(value)...), '\t')
	}
	return r
}

// Number adds columns of whole numbers.
func (r *CopyRow) Number(values ...int64) *CopyRow {
	for _, value := range values {
		r.line = append(strconv.AppendInt(r.line, value, 10), '\t')
	}
	return r
}

// Time adds columns of times. The zero time is null.
func (r *CopyRow) Time(values ...time.Time) *CopyRow {
	for _, value := range values {
		if value.IsZero() {
			r.line = append(r.line, `\N`...)
		} else {
			r.line = value.UTC().AppendFormat(r.line, time.RFC3339Nano)
		}
		r.line = append(r.line, '\t')
	}
	return r
}

// Copy streams rows into a table, after the queued writes. produce fills the row, and calls send for each.
func (tx *Tx) Copy(ctx context.Context, table string, produce func(row *CopyRow, send func() error) error) error {
	if err := tx.Flush(ctx); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		// The driver cannot abort a copy, so after an error this one ends in order, and the transaction rolls back.
		out, row := bufio.NewWriterSize(writer, 256<<10), new(CopyRow)
		err := produce(row, func() error {
			row.line[len(row.line)-1] = '\n'
			_, err := out.Write(row.line)
			row.line = row.line[:0]
			return cmp.Or(err, ctx.Err())
		})
		produced <- cmp.Or(err, out.Flush(), writer.Close())
	}()
	_, err := pgdriver.CopyFrom(ctx, tx.conn, reader, "COPY "+table+" FROM STDIN")
	_ = reader.CloseWithError(err)
	return cmp.Or(<-produced, err)
}
