package web

import (
	"html/template"
	"strings"

	"paydesk/internal/i18n"
)

// Markup builds the rows of the busiest lists, where a template's reflection would be a third of the page's time.
type Markup struct{ text strings.Builder }

// A pattern can only be a constant, since no other package can name its type.
type pattern string

// Add writes a pattern with an escaped value for each {}. One may stand in text or in a quoted attribute, but not at the start of a URL.
func (m *Markup) Add(markup pattern, values ...string) *Markup {
	rest := string(markup)
	for _, value := range values {
		var before string
		before, rest, _ = strings.Cut(rest, "{}")
		m.text.WriteString(before)
		m.text.WriteString(template.HTMLEscapeString(value))
	}
	m.text.WriteString(rest)
	return m
}

// AddIf is Add, unless the first value is empty.
func (m *Markup) AddIf(markup pattern, values ...string) *Markup {
	if values[0] == "" {
		return m
	}
	return m.Add(markup, values...)
}

// Join writes markup that is safe already.
func (m *Markup) Join(safe template.HTML) *Markup {
	m.text.WriteString(string(safe))
	return m
}

// Badge writes a status in words, coloured by its own name. An empty one is left out.
func (m *Markup) Badge(language *i18n.Language, section, value string) *Markup {
	return m.AddIf(`<span class="badge {}">{}</span>`, value, language.T(section+"."+value))
}

// Copyable writes an identifier with a button that copies it. An empty one is left out.
func (m *Markup) Copyable(language *i18n.Language, id string) *Markup {
	return m.AddIf(`<span class="id">{}</span><button class="copy" type="button" aria-label="{}"></button>`, id, language.T("common.copy"))
}

// HTML is what has been written.
func (m *Markup) HTML() template.HTML { return template.HTML(m.text.String()) }
