// Package migrations holds the schema. Files apply in name order, each once.
package migrations

import "embed"

// Files are the SQL migrations.
//
//go:embed *.sql
var Files embed.FS
