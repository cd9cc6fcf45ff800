// Package web is what the handlers of every audience share.
package web

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/gorilla/mux"

	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
)

// MaxBody limits a request body. A form with a note of 4,000 Chinese characters is about 36 KB.
const MaxBody = 64 << 10

// BodyLimit is MaxBody, but for the forms that carry a file, a long list or two long texts.
func BodyLimit(path string) int64 {
	switch {
	case path == "/reconciliation":
		return 512<<20 + MaxBody
	case path == "/incidents/runs":
		return 2 << 20
	case strings.HasPrefix(path, "/runbooks/"):
		return 2 * MaxBody
	}
	return MaxBody
}

// RequestIDHeader names the reply header that matches a log line.
const RequestIDHeader = "X-Request-Id"

var statuses = map[fault.Kind]int{
	fault.Invalid: http.StatusBadRequest, fault.Unauthenticated: http.StatusUnauthorized, fault.Forbidden: http.StatusForbidden,
	fault.NotFound: http.StatusNotFound, fault.Conflict: http.StatusConflict, fault.TooLarge: http.StatusRequestEntityTooLarge,
	fault.Throttled: http.StatusTooManyRequests, fault.Unavailable: http.StatusServiceUnavailable,
	fault.WrongMethod: http.StatusMethodNotAllowed, fault.Unpaid: http.StatusPaymentRequired,
}

// Explain gives what the caller may be told of an error, and the status. Anything but a fault is logged instead.
func Explain(w http.ResponseWriter, r *http.Request, err error) (*fault.Error, int) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = fault.New(fault.TooLarge, "body_too_large", BodyLimit(r.URL.Path)>>10)
	}
	if known := fault.From(err); known != nil {
		return known, statuses[known.Kind]
	}
	if !errors.Is(r.Context().Err(), context.Canceled) {
		slog.ErrorContext(r.Context(), "request failed", "request_id", w.Header().Get(RequestIDHeader), "error", err)
	}
	return fault.New(fault.Unavailable, "internal"), http.StatusInternalServerError
}

// Path is a variable of the route. One that could name no record is empty.
func Path(r *http.Request, name string) string {
	value, err := url.PathUnescape(mux.Vars(r)[name])
	if err != nil || !postgres.Storable(value) {
		return ""
	}
	return value
}

// Filters reads a query string's values, made safe to store and trimmed.
func Filters(r *http.Request) func(name string) string {
	query := r.URL.Query()
	return func(name string) string { return strings.TrimSpace(postgres.Excerpt(query.Get(name), 600)) }
}

// ParseForm reads a posted form.
func ParseForm(r *http.Request) error {
	err := r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err != nil && !tooLarge {
		return fault.New(fault.Invalid, "form")
	}
	return err
}

// Address is the client's IP address, which the server has already put in place of the connection's.
func Address(r *http.Request) string { return r.RemoteAddr }

// SeeOther redirects after a form, or to the one match of a search.
func SeeOther(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

const languageCookie = "paydesk_language"

// Language picks the reader's language: ?lang=, which is then remembered, else the browser's own.
func Language(w http.ResponseWriter, r *http.Request, secure bool) *i18n.Language {
	if chosen := r.URL.Query().Get("lang"); chosen != "" {
		language := i18n.Match(chosen)
		http.SetCookie(w, &http.Cookie{
			Name: languageCookie, Value: language.Tag, Path: "/", MaxAge: 365 * 24 * 60 * 60,
			HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode,
		})
		return language
	}
	if saved, err := r.Cookie(languageCookie); err == nil {
		return i18n.Match(saved.Value)
	}
	return i18n.Match(r.Header.Get("Accept-Language"))
}

// With is the request's own address with one parameter set, or removed if the value is empty.
func With(r *http.Request, name, value string, without ...string) string {
	query := r.URL.Query()
	for _, dropped := range append(without, "lang") {
		query.Del(dropped)
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	if query.Del(name); value != "" {
		query.Set(name, value)
	}
	if len(query) == 0 {
		return r.URL.EscapedPath()
	}
	return "?" + query.Encode()
}

// ContentPolicy allows nothing inline and nothing from elsewhere.
const ContentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
