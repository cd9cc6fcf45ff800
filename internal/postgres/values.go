package postgres

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Storable reports whether a text column can hold s unchanged.
func Storable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsRune(s, 0)
}

// Excerpt makes foreign text storable, and cuts it to at most limit bytes.
func Excerpt(s string, limit int) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s[:min(len(s), limit)], ""), "\x00", "")
}

// JSON encodes a value for a json column. It goes in as text, because bun's own JSON encoding
// mangles the characters \u0000.
func JSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
	return string(text)
}

// Time is t as an argument, and NULL if it is zero.
func Time(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
