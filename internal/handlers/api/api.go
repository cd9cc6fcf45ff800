// Package api is the merchant's JSON interface.
package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/gorilla/mux"

	"paydesk/internal/apikey"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/postgres"
	"paydesk/internal/transition"
)

type api struct {
	db          *postgres.DB
	transitions *transition.Service
}

// reply is a body, and whether the call created it.
type reply struct {
	body    any
	created bool
}

// Mount adds the routes.
func Mount(router *mux.Router, db *postgres.DB, transitions *transition.Service) {
	a := api{db: db, transitions: transitions}
	route := func(method, path string, handle func(*http.Request, authz.Actor) (reply, error)) {
		router.Handle("/api/v1"+path, a.withKey(handle)).Methods(method)
	}
	route(http.MethodGet, "/orders/{order_no}", a.getOrder)
	route(http.MethodPost, "/orders", a.createOrder)
	route(http.MethodPost, "/orders/{order_no}/payments", a.pay)
	route(http.MethodPost, "/orders/{order_no}/close", a.closeOrder)
	route(http.MethodPut, "/products/{sku}", a.putProduct)
	route(http.MethodGet, "/users/{user_id}/balance", a.balance)
}

func (a api) withKey(handle func(*http.Request, authz.Actor) (reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			secret = ""
		}
		key, err := apikey.Authenticate(r.Context(), a.db, strings.TrimSpace(secret))
		var answer reply
		if err == nil {
			key.Address = web.Address(r)
			answer, err = handle(r, key)
		}
		switch {
		case err != nil:
			Fail(w, r, err)
		case answer.created:
			write(w, http.StatusCreated, "application/json", answer.body)
		default:
			write(w, http.StatusOK, "application/json", answer.body)
		}
	}
}

// problem is an RFC 9457 document.
type problem struct {
	Type      string `json:"type"`
	Title     string `json:"title"`
	Status    int    `json:"status"`
	Detail    string `json:"detail"`
	Code      string `json:"code"`
	Field     string `json:"field,omitempty"`
	RequestID string `json:"request_id"`
}

// Fail answers with a problem document.
func Fail(w http.ResponseWriter, r *http.Request, err error) {
	why, status := web.Explain(w, r, err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	write(w, status, "application/problem+json", problem{
		Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: why.Error(),
		Code: why.Key, Field: why.Field, RequestID: w.Header().Get(web.RequestIDHeader),
	})
}

func write(w http.ResponseWriter, status int, contentType string, body any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // The client has gone if this fails.
}

// decode refuses unknown fields: a misspelt one would otherwise be sold as nothing.
func decode(r *http.Request, into any) error {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return err
	}
	if err != nil || !utf8.Valid(body) || !json.Valid(body) {
		return fault.New(fault.Invalid, "json")
	}
	decoder := json.NewDecoder(strings.NewReader(string(body)))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(into); err == nil {
		return nil
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fault.Field(postgres.Excerpt(strings.Trim(field, `"`), 64), "unknown_field")
	}
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok || wrong.Field == "" {
		return fault.New(fault.Invalid, "json")
	}
	field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
	switch wrong.Type.Kind() {
	case reflect.String:
		return fault.Field(field, "json_string")
	case reflect.Bool:
		return fault.Field(field, "json_boolean")
	default:
		return fault.Field(field, "json_integer", postgres.Excerpt(wrong.Value, 40))
	}
}
