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

	"paydesk/internal/agentpay"
	"paydesk/internal/apikey"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/postgres"
	"paydesk/internal/subscription"
	"paydesk/internal/transition"
	"paydesk/internal/usage"
)

// Services are the use cases behind the routes.
type Services struct {
	DB            *postgres.DB
	Transitions   *transition.Service
	Meter         usage.Meter
	Subscriptions *subscription.Service
	Agents        *agentpay.Service
}

type api struct{ Services }

// reply is a body, and whether the call created it.
type reply struct {
	body    any
	created bool
	// unfinished is set if the provider has yet to do what was asked.
	unfinished bool
}

// Mount adds the routes.
func Mount(router *mux.Router, services Services) {
	a := api{services}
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
	route(http.MethodPost, "/usage", a.charge)
	route(http.MethodPost, "/usage/holds", a.hold)
	route(http.MethodPost, "/usage/{request_id}/release", a.release)
	route(http.MethodGet, "/usage/{request_id}", a.getUsage)
	route(http.MethodPut, "/prices/{model}", a.putPrice)
	route(http.MethodGet, "/prices", a.listPrices)
	route(http.MethodPut, "/limits", a.putLimits)
	route(http.MethodGet, "/limits", a.getLimits)
	route(http.MethodPut, "/users/{user_id}/limits", a.putUserLimits)
	route(http.MethodPost, "/subscriptions", a.subscribe)
	route(http.MethodGet, "/subscriptions/{subscription_no}", a.getSubscription)
	route(http.MethodPost, "/subscriptions/{subscription_no}/cancel", a.cancelSubscription)
	route(http.MethodGet, "/users/{user_id}/subscriptions", a.listSubscriptions)
	route(http.MethodPost, "/agent/bills", a.bill)
	route(http.MethodPost, "/agent/proofs", a.redeem)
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
		key, err := apikey.Authenticate(r.Context(), a.DB, strings.TrimSpace(secret))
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
		case answer.unfinished:
			web.JSON(w, http.StatusAccepted, answer.body)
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
	case kind == reflect.Map:
		return fault.Field(field, "json_object")
	case kind == reflect.Bool:
		return fault.Field(field, "json_boolean")
	default:
		return fault.Field(field, "json_integer", postgres.Excerpt(wrong.Value, 40))
	}
}
