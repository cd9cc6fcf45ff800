// Package markdown renders runbooks.
package markdown

import (
	"html/template"
	"strings"

	"github.com/yuin/goldmark"
)

// HTML renders Markdown. goldmark leaves out raw HTML and script links.
func HTML(text string) (template.HTML, error) {
	var out strings.Builder
	err := goldmark.Convert([]byte(text), &out)
	return template.HTML(out.String()), err // goldmark's default renderer escapes its input.
}
