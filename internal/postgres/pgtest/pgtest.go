// Package pgtest gives each test its own database on a real PostgreSQL.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync/atomic"
	"testing"

	"paydesk/internal/postgres"
	"paydesk/internal/postgres/embedded"
	"paydesk/migrations"
)

var (
	serverURL string
	admin     *postgres.DB
	databases atomic.Int64
)

// Main runs a package's tests beside a server of their own. Without a server, the run fails.
func Main(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "test database:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "paydesk-test-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	server, err := embedded.Start(ctx, dir, map[string]string{"fsync": "off", "max_connections": "400"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	serverURL = server.URL
	if admin, err = postgres.Open(ctx, serverURL); err != nil {
		return err
	}
	if _, err := admin.ExecContext(ctx, "CREATE DATABASE migrated"); err != nil {
		return err
	}
	template, err := postgres.Open(ctx, urlOf("migrated"))
	if err != nil {
		return err
	}
	if err := errors.Join(template.Migrate(ctx, migrations.Files), template.Close()); err != nil {
		return err
	}
	m.Run() // Its result becomes the exit code when TestMain returns.
	return admin.Close()
}

// Migrated returns the URL of a new database with the whole schema.
func Migrated(t testing.TB) string { return create(t, "migrated") }

// Empty returns the URL of a new database with no tables.
func Empty(t testing.TB) string { return create(t, "template0") }

// Open connects to a database for the length of the test.
func Open(t testing.TB, url string) *postgres.DB {
	t.Helper()
	db, err := postgres.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func create(t testing.TB, template string) string {
	t.Helper()
	name := fmt.Sprintf("test_%d", databases.Add(1))
	if _, err := admin.Long.ExecContext(t.Context(), "CREATE DATABASE "+name+" TEMPLATE "+template+" STRATEGY file_copy"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = admin.Long.ExecContext(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)") })
	return urlOf(name)
}

func urlOf(database string) string {
	u, _ := url.Parse(serverURL)
	u.Path = database
	return u.String()
}
