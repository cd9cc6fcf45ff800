// Package i18n holds the product's words in English and Chinese.
package i18n

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"paydesk/templates"
)

// Language is one set of messages.
type Language struct {
	// Tag is the value of an HTML lang attribute.
	Tag      string
	messages map[string]string
	// singular holds the forms for a first argument of 1, where a language has them.
	singular map[string]string
	printer  *message.Printer
}

// The languages.
var (
	Languages = load()
	English   = Languages[0]
	Chinese   = Languages[1]
	matcher   = language.NewMatcher([]language.Tag{language.English, language.SimplifiedChinese, language.TraditionalChinese})
)

// Missing starts the text of a message that does not exist, so that tests can see it on any page.
const Missing = "⟦missing⟧ "

// The files keep both languages side by side, so a message cannot exist in only one.
func load() []*Language {
	english := &Language{"en", map[string]string{}, map[string]string{}, message.NewPrinter(language.English)}
	chinese := &Language{"zh-CN", map[string]string{}, nil, message.NewPrinter(language.SimplifiedChinese)}
	names, _ := fs.Glob(templates.Files, "messages/*.toml")
	for _, name := range names {
		var sections map[string]map[string]struct {
			En, Zh *string
			One    string
		}
		if _, err := toml.DecodeFS(templates.Files, name, &sections); err != nil {
			panic(fmt.Sprintf("read %s: %v", name, err))
		}
		for section, entries := range sections {
			for id, entry := range entries {
				key := section + "." + id
				if entry.En == nil || entry.Zh == nil || english.Has(key) {
					panic(fmt.Sprintf("%s: %s lacks a language, or is defined twice", name, key))
				}
				english.messages[key], chinese.messages[key] = *entry.En, *entry.Zh
				if entry.One != "" {
					english.singular[key] = entry.One
				}
			}
		}
	}
	return []*Language{english, chinese}
}

// Match picks a language from choices and Accept-Language headers, the first taking precedence.
func Match(preferences ...string) *Language {
	for _, preference := range preferences {
		for _, l := range Languages {
			if preference == l.Tag {
				return l
			}
		}
		tags, _, _ := language.ParseAcceptLanguage(preference[:min(len(preference), 200)])
		if _, index, confidence := matcher.Match(tags...); len(tags) > 0 && confidence != language.No {
			return Languages[min(index, 1)]
		}
	}
	return English
}

// Has reports whether a message exists.
func (l *Language) Has(key string) bool {
	_, ok := l.messages[key]
	return ok
}

// T gives a message, with its arguments filled in and numbers grouped.
func (l *Language) T(key string, args ...any) string {
	format, ok := l.messages[key]
	if !ok {
		return Missing + key
	}
	if len(args) == 0 || !strings.Contains(format, "%") {
		return format
	}
	if !slices.ContainsFunc(args, func(arg any) bool { _, text := arg.(string); return !text }) {
		return fmt.Sprintf(format, args...) // Several times faster, where no number needs grouping.
	}
	if one, ok := l.singular[key]; ok && (args[0] == 1 || args[0] == int64(1)) {
		format = one
	}
	return l.printer.Sprintf(format, args...)
}

// Number groups the digits of a count.
func (l *Language) Number(n int64) string { return l.printer.Sprintf("%d", n) }
