package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/uptrace/bun"
)

const migrationLock = 0x7061796465736b // "paydesk"

// Migrate brings River's tables and ours up to date. Servers that start together wait for each other.
//
// bun's migrator takes no lock and records a migration outside its transaction, so a crash can leave
// one half known. Here the record commits with the migration.
func (db *DB) Migrate(ctx context.Context, files fs.FS) (err error) {
	conn, err := db.Long.Conn(ctx)
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if _, err := conn.ExecContext(ctx, "SELECT pg_advisory_lock(?)", migrationLock); err != nil {
		return fmt.Errorf("wait for other migrations: %w", err)
	}
	defer func() {
		_, unlockErr := conn.ExecContext(context.WithoutCancel(ctx), "SELECT pg_advisory_unlock(?)", migrationLock)
		err = errors.Join(err, unlockErr)
	}()

	if err := migrateOurs(ctx, conn, files); err != nil {
		return err
	}
	river, err := rivermigrate.New(riverdatabasesql.New(db.Queue), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		_, err = river.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return fmt.Errorf("migrate the job queue: %w", err)
	}
	return nil
}

func migrateOurs(ctx context.Context, conn bun.Conn, files fs.FS) error {
	names, err := fs.Glob(files, "*.sql")
	if err != nil {
		return err
	}
	var applied []string
	err = conn.NewRaw(`CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
		SELECT name FROM migrations`).Scan(ctx, &applied)
	if err != nil {
		return fmt.Errorf("list migrations: %w", err)
	}
	for _, name := range applied {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the database has migration %s, which this program does not know: run a newer Paydesk", name)
		}
	}
	for _, name := range names {
		if slices.Contains(applied, name) {
			continue
		}
		script, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		err = conn.RunInTx(ctx, &sql.TxOptions{}, func(ctx context.Context, tx bun.Tx) error {
			if _, err := tx.Tx.ExecContext(ctx, string(script)); err != nil {
				return err
			}
			_, err := tx.ExecContext(ctx, "INSERT INTO migrations (name) VALUES (?)", name)
			return err
		})
		if err != nil {
			return fmt.Errorf("apply %s: %w", name, err)
		}
	}
	return nil
}
