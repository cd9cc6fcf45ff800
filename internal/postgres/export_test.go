package postgres

import (
	"database/sql"
	"testing"
	"time"
)

var ParseURL = parseURL

// OpenWithLimit opens a pool like the one for requests, with a limit short enough to test.
func OpenWithLimit(t *testing.T, url string, limit time.Duration) *sql.DB {
	t.Helper()
	config, err := parseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	db := openPool(config, pool{size: 1, limit: limit})
	t.Cleanup(func() { _ = db.Close() })
	return db
}
