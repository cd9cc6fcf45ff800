// Package buyer serves the pages behind an order's checkout link. They need no JavaScript, and call no provider.
package buyer

import (
	"net/http"
	"time"

	"github.com/gorilla/mux"

	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/transition"
)

type site struct {
	db          *postgres.DB
	transitions *transition.Service
	zone        *time.Location
	secure      bool
}

var pages = web.LoadPages("buyer")

// visit is one request for an order. Every view embeds it.
type visit struct {
	L i18n.Locale
	order.Chain
	Stage Stage
	// InApp is set if the live payment is approved in an app.
	InApp bool
	// Refresh is the seconds until the page loads itself again, or 0.
	Refresh int

	w http.ResponseWriter
	r *http.Request
}

// Mount adds the routes, and gives the way to refuse a request under /pay.
func Mount(router *mux.Router, db *postgres.DB, transitions *transition.Service, zone *time.Location, secure bool) func(why error) http.HandlerFunc {
	s := site{db: db, transitions: transitions, zone: zone, secure: secure}
	route := func(method, path string, page func(*visit) error) {
		router.Handle("/pay/{token}"+path, s.handle(page)).Methods(method)
	}
	route(http.MethodGet, "", s.checkout)
	route(http.MethodPost, "", s.pay)
	route(http.MethodGet, "/return", s.prompt(order.Return))
	route(http.MethodGet, "/check", s.prompt(order.Check))
	route(http.MethodPost, "/abandon", s.prompt(order.Abandon))
	route(http.MethodPost, "/again", s.again)
	route(http.MethodGet, "/status.json", s.status)
	for _, page := range []string{waitingPage, successPage, failurePage, expiredPage} {
		route(http.MethodGet, "/"+page, s.show(page))
	}
	// With no token, no order is found, and that is what the page says.
	return func(why error) http.HandlerFunc { return s.handle(func(*visit) error { return why }) }
}

func (s site) handle(page func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// No form-action: the form ends at the provider's cashier, wherever that redirects.
		w.Header().Set("Content-Security-Policy", web.ContentPolicy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		if wantsJSON(r) {
			// The token is the only credential, so the merchant's app may be on any site.
			w.Header().Set("Access-Control-Allow-Origin", "*")
		}
		v := &visit{L: i18n.Locale{Language: web.Language(w, r, s.secure), Zone: s.zone, Now: s.db.Now()}, w: w, r: r}
		err := s.load(v)
		if err == nil {
			err = page(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

func (s site) load(v *visit) (err error) {
	if v.Chain, err = orderdb.ByToken(v.r.Context(), s.db, web.Path(v.r, "token")); fault.Is(err, fault.NotFound) {
		return fault.New(fault.NotFound, "no_link")
	} else if err != nil {
		return err
	}
	live := v.Order.LivePayment()
	v.InApp = live != nil && s.transitions.InApp(live.Method)
	v.Stage = stageOf(v.Chain, v.InApp, v.L.Now)
	return nil
}

func (v *visit) fail(err error) {
	if wantsJSON(v.r) {
		web.Problem(v.w, v.r, err)
		return
	}
	why, status := web.Explain(v.w, v.r, err)
	v.Refresh = 0
	_ = v.render(status, "error", struct {
		*visit
		Problem, RequestID string
	}{v, why.In(v.L.Language), v.w.Header().Get(web.RequestIDHeader)})
}

func (v *visit) render(status int, page string, view any) error {
	return pages.Render(v.w, status, v.L.Language, page, view)
}

func (v *visit) redirect(location string) error {
	web.SeeOther(v.w, location)
	return nil
}

// toStatus leaves it to the waiting page to say where the order stands now.
func (v *visit) toStatus() error { return v.redirect(v.Order.BuyerPath() + "/" + waitingPage) }

// prompt proves nothing, whatever the provider put in the address. At most it brings the next query forward.
func (s site) prompt(signal order.Signal) func(*visit) error {
	return func(v *visit) error {
		if err := s.transitions.Prompt(v.r.Context(), v.Order, signal); err != nil {
			return err
		}
		return v.toStatus()
	}
}

// again leads from an expired order to its replacement, and makes one if the buyer may have it.
func (s site) again(v *visit) error {
	if err := s.transitions.Renew(v.r.Context(), v.Chain); err != nil && !fault.Is(err, fault.Conflict) {
		return err
	}
	if err := s.load(v); err != nil {
		return err
	}
	for _, other := range v.Others {
		if other.Replaces == v.Order.No {
			return v.redirect(other.BuyerPath())
		}
	}
	return v.toStatus()
}
