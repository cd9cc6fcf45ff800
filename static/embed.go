// Package static holds the style sheet, the script and the icon.
package static

import "embed"

// Files are served under /static/.
//
//go:embed *.css *.js *.svg
var Files embed.FS
