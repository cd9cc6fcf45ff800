// Package fault is an error that its reader can act on. Each audience maps the kind to a status once.
package fault

import (
	"errors"
	"net/mail"
	"strings"
	"unicode"
	"unicode/utf8"

	"paydesk/internal/i18n"
)

// Kind is the class of a fault.
type Kind int

// The kinds of fault.
const (
	Invalid Kind = iota + 1
	Unauthenticated
	Forbidden
	NotFound
	Conflict
	TooLarge
	Throttled
	Unavailable
	WrongMethod
	// Unpaid is for a call that credits, or a payment, must come before.
	Unpaid
)

// Error is safe to show. Key names its message, and Field the input to correct.
type Error struct {
	Kind  Kind
	Field string
	Key   string
	Args  []any
}

// New makes a fault that is about no one field.
func New(kind Kind, key string, args ...any) *Error { return &Error{Kind: kind, Key: key, Args: args} }

// Field makes a fault about one input.
func Field(field, key string, args ...any) *Error {
	return &Error{Kind: Invalid, Field: field, Key: key, Args: args}
}

// Message is the full name of the message. A key with no section is in the section "error".
func (e *Error) Message() string {
	if strings.Contains(e.Key, ".") {
		return e.Key
	}
	return "error." + e.Key
}

// In is the message in a language.
func (e *Error) In(language *i18n.Language) string { return language.T(e.Message(), e.Args...) }

func (e *Error) Error() string {
	if e.Field != "" {
		return e.Field + ": " + e.In(i18n.English)
	}
	return e.In(i18n.English)
}

// From finds the fault in err, or gives nil.
func From(err error) *Error {
	found, _ := errors.AsType[*Error](err)
	return found
}

// Is reports whether err is a fault of the kind.
func Is(err error, kind Kind) bool {
	found := From(err)
	return found != nil && found.Kind == kind
}

// Line checks required text that fits on one line.
func Line(field, value string, limit int) error {
	if strings.TrimSpace(value) == "" {
		return Field(field, "required")
	}
	return OptionalLine(field, value, limit)
}

// OptionalLine checks text that may be empty and fits on one line.
func OptionalLine(field, value string, limit int) error {
	if strings.ContainsFunc(value, unicode.IsControl) {
		return Field(field, "control_character")
	}
	return Text(field, value, limit)
}

// Text checks text that may be empty and may have several lines.
func Text(field, value string, limit int) error {
	if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
		return Field(field, "control_character")
	}
	if utf8.RuneCountInString(value) > limit {
		return Field(field, "too_long", limit)
	}
	return nil
}

// Email checks a bare e-mail address.
func Email(field, value string) error {
	if address, err := mail.ParseAddress(value); err != nil || address.Address != value || len(value) > 254 {
		return Field(field, "email")
	}
	return nil
}

// Range checks a whole number.
func Range(field string, value, least, most int64) error {
	if value < least || value > most {
		return Field(field, "range", least, most)
	}
	return nil
}

// Name checks an identifier that the merchant chose, and that must survive being a segment of a path.
func Name(field, value string, limit int) error {
	err := Line(field, value, limit)
	if err == nil && (strings.Trim(value, ".") == "" || strings.TrimSpace(value) != value) {
		return Field(field, "user_id")
	}
	return err
}

// UserID checks the merchant's ID of a user.
func UserID(id string) error { return Name("user_id", id, 128) }
