// Package templates holds the pages and their words.
package templates

import "embed"

// Files are the HTML templates and the message files.
//
//go:embed */*.html messages/*.toml
var Files embed.FS
