// Package postgres is the one way to the database. It keeps pgdriver's sharp edges from the rest of the code.
//
// Rules for queries: placeholders are ? or ?0, ?1 (write \? for a literal question mark), a cast of a
// placeholder is CAST(? AS type), and nothing calls Prepare, whose statements can return the rows of an
// earlier call after a timeout.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"
)

// DB is the pool for requests and workers. Its statements have a time limit.
type DB struct {
	*bun.DB
	// Long is a small pool without time limits, for migrations, exports and checks.
	Long *bun.DB
	// Queue is River's pool, whose upkeep may run for a minute.
	Queue *sql.DB
	// Now is the clock for everything that is stored or falls due.
	Now func() time.Time

	config pgdriver.Config
	lanes  lanes
}

type pool struct {
	size int
	// limit is the longest a statement may run; zero is no limit.
	limit time.Duration
}

// Open connects to a PostgreSQL URL. Its errors never quote the password.
func Open(ctx context.Context, url string) (*DB, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	db := &DB{
		DB:     bun.NewDB(openPool(config, pool{size: 16, limit: 10 * time.Second}), pgdialect.New()),
		Long:   bun.NewDB(openPool(config, pool{size: 4}), pgdialect.New()),
		Queue:  openPool(config, pool{size: 4, limit: 90 * time.Second}),
		Now:    time.Now,
		config: config,
		lanes:  newLanes(),
	}
	if err := db.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("connect to PostgreSQL at %s: %w", config.Addr, err), db.Close())
	}
	return db, nil
}

// Close closes every pool.
func (db *DB) Close() error {
	return errors.Join(db.DB.Close(), db.Long.Close(), db.Queue.Close())
}

func openPool(config pgdriver.Config, p pool) *sql.DB {
	// Only statements in functions have parameters, and each is written for one plan.
	params := map[string]any{"timezone": "UTC", "jit": "off", "plan_cache_mode": "force_generic_plan"}
	for name, value := range config.ConnParams {
		params[name] = value
	}
	config.ReadTimeout = 0
	params["statement_timeout"] = p.limit.Milliseconds()
	if p.limit > 0 {
		// The server must give up first: a write that only the client gave up on would still commit.
		config.ReadTimeout = p.limit + 5*time.Second
		params["lock_timeout"] = p.limit.Milliseconds() / 2
		params["idle_in_transaction_session_timeout"] = 3 * p.limit.Milliseconds()
	}
	config.ConnParams = params
	config.Dialer = dialWatched
	config.ResetSessionFunc = pingIfIdle
	config.EnableTracing = false
	config.BufferSize = 16 << 10

	db := sql.OpenDB(pgdriver.NewConnector(pgdriver.WithConfig(&config)))
	db.SetMaxOpenConns(p.size)
	db.SetMaxIdleConns(p.size)
	db.SetConnMaxIdleTime(10 * time.Minute)
	return db
}

// Listener opens the one pgx connection that River uses for LISTEN, to the same server as the pools.
func (db *DB) Listener(ctx context.Context) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig("host=127.0.0.1 sslmode=disable pool_max_conns=1")
	if err != nil {
		return nil, fmt.Errorf("configure the job listener: %w", err)
	}
	conn := config.ConnConfig
	conn.User, conn.Password, conn.Database = db.config.User, db.config.Password, db.config.Database
	conn.TLSConfig = db.config.TLSConfig
	conn.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialer.DialContext(ctx, db.config.Network, db.config.Addr)
	}
	return pgxpool.NewWithConfig(ctx, config)
}
