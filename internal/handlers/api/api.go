// Package api is the merchant's JSON interface.
package api

import (
	_ "embed"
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
	route(http.MethodGet, "/users/{user_id}/orders", a.listOrders)
	router.HandleFunc("/api/v1/openapi.json", describe).Methods(http.MethodGet)
}

//go:embed openapi.json
var description []byte

// describe needs no key, and may be read from any site, so that API tools can load it.
func describe(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Access-Control-Allow-Origin", "*")
	_, _ = w.Write(description)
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
			web.Problem(w, r, err)
		case answer.created:
			web.JSON(w, http.StatusCreated, answer.body)
		default:
			web.JSON(w, http.StatusOK, answer.body)
		}
	}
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
	switch kind := wrong.Type.Kind(); {
	case field == "amount":
		return fault.Field(field, "json_amount", postgres.Excerpt(wrong.Value, 40))
	case kind == reflect.String:
		return fault.Field(field, "json_string")
	case kind == reflect.Bool:
		return fault.Field(field, "json_boolean")
	default:
		return fault.Field(field, "json_integer", postgres.Excerpt(wrong.Value, 40))
	}
}
