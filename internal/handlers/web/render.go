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
type Pages map[*i18n.Language]*template.Template

// LoadPages parses a folder. Its files that start with _ are shared by the others, each of which defines "title" and "main".
func LoadPages(folder string) Pages {
	names, _ := fs.Glob(templates.Files, folder+"/*.html")
	pages := Pages{}
	for _, language := range i18n.Languages {
		pages[language] = template.New("").Funcs(functions(language))
		for _, name := range names {
			page, files := strings.TrimSuffix(path.Base(name), ".html"), []string{folder + "/_layout.html", name}
			if strings.HasPrefix(page, "_") {
				files = files[1:]
			}
			for _, file := range files {
				// Names of its own let every page share one copy of the parts.
				template.Must(pages[language].New(file).Parse(pageParts.ReplaceAllString(source(file, language), `{{$1 "`+page+` $2"`)))
			}
		}
	}
	return pages
}

var (
	fixedCall   = regexp.MustCompile(`\{\{(t|static) "([\w.-]+)"\}\}`)
	pageParts   = regexp.MustCompile(`\{\{(define|template|block) "(layout|title|main|back)"`)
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
		"word": func(section string, value any) string { return language.T(section + "." + fmt.Sprint(value)) },
		"badge": func(section string, value any) template.HTML {
			return new(Markup).Badge(language, section, fmt.Sprint(value)).HTML()
		},
		"copyable": func(id string) template.HTML { return new(Markup).Copyable(language, id).HTML() },
		"number":   language.Number,
		"segment":  url.PathEscape,
		"markdown": markdown.HTML,
	}
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Render writes a whole page, or nothing.
func (p Pages) Render(w http.ResponseWriter, status int, language *i18n.Language, name string, view any) error {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if err := p[language].ExecuteTemplate(buffer, name+" layout", view); err != nil {
		return fmt.Errorf("render %s: %w", name, err)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(buffer.Len()))
	w.WriteHeader(status)
	_, _ = buffer.WriteTo(w) // The client has gone if this fails.
	return nil
}
