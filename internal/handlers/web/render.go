package web

import (
	"bytes"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"paydesk/internal/i18n"
	"paydesk/internal/markdown"
	"paydesk/templates"
)

// Pages are the templates of one folder, parsed once for each language.
type Pages struct {
	byLanguage map[*i18n.Language]map[string]*template.Template
}

// LoadPages parses a folder. Its files that start with _ are shared by the others, and define "layout".
func LoadPages(folder string) Pages {
	names, _ := fs.Glob(templates.Files, folder+"/*.html")
	pages := Pages{byLanguage: map[*i18n.Language]map[string]*template.Template{}}
	for _, language := range i18n.Languages {
		shared := template.New("").Funcs(functions(language))
		pages.byLanguage[language] = map[string]*template.Template{}
		for _, name := range names { // Sorted, so the shared files come first.
			if base := path.Base(name); strings.HasPrefix(base, "_") {
				template.Must(shared.New(name).Parse(source(name, language)))
			} else {
				page := template.Must(template.Must(shared.Clone()).New(name).Parse(source(name, language)))
				pages.byLanguage[language][strings.TrimSuffix(base, ".html")] = page
			}
		}
	}
	return pages
}

var (
	fixedCall   = regexp.MustCompile(`\{\{(t|static) "([\w.-]+)"\}\}`)
	indentation = regexp.MustCompile(`\n\s+`)
)

// source fills in fixed words and file names before parsing, so that they cost nothing when a page is
// rendered, and a missing one stops the start.
func source(name string, language *i18n.Language) string {
	text, _ := fs.ReadFile(templates.Files, name)
	return fixedCall.ReplaceAllStringFunc(indentation.ReplaceAllString(string(text), "\n"), func(call string) string {
		parts := fixedCall.FindStringSubmatch(call)
		if parts[1] == "static" {
			return staticURL(parts[2])
		}
		if !language.Has(parts[2]) {
			panic(fmt.Sprintf("%s: no message %s", name, parts[2]))
		}
		return template.HTMLEscapeString(language.T(parts[2]))
	})
}

func functions(language *i18n.Language) template.FuncMap {
	return template.FuncMap{
		"t": language.T,
		// word is the message for a value, such as word "state" .State.
		"word":     func(section string, value any) string { return language.T(section + "." + fmt.Sprint(value)) },
		"badge":    func(section string, value any) template.HTML { return Badge(language, section, fmt.Sprint(value)) },
		"number":   language.Number,
		"segment":  url.PathEscape,
		"markdown": markdown.HTML,
	}
}

// Badge is a status in words, coloured by its own name. One call costs a template less than the markup would.
func Badge(language *i18n.Language, section, value string) template.HTML {
	return template.HTML(`<span class="badge ` + template.HTMLEscapeString(value) + `">` + template.HTMLEscapeString(language.T(section+"."+value)) + "</span>")
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Render writes a whole page, or nothing.
func (p Pages) Render(w http.ResponseWriter, status int, language *i18n.Language, name string, view any) error {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if err := p.byLanguage[language][name].ExecuteTemplate(buffer, "layout", view); err != nil {
		return fmt.Errorf("render %s: %w", name, err)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(buffer.Len()))
	w.WriteHeader(status)
	_, _ = buffer.WriteTo(w) // The client has gone if this fails.
	return nil
}
