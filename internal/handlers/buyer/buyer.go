// Package buyer serves the pages behind an order's checkout link. They need no JavaScript.
package buyer

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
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
	pages       web.Pages
}

type view struct {
	L     i18n.Locale
	Order *order.Order
	// Status names the message of the status page.
	Status  string
	Methods []order.Method
	Problem string
}

// Mount adds the routes.
func Mount(router *mux.Router, db *postgres.DB, transitions *transition.Service, zone *time.Location, secure bool) {
	s := site{db: db, transitions: transitions, zone: zone, secure: secure, pages: web.LoadPages("buyer")}
	router.Handle("/pay/{token}", s.handle(s.checkout)).Methods(http.MethodGet)
	router.Handle("/pay/{token}", s.handle(s.pay)).Methods(http.MethodPost)
	router.Handle("/pay/{token}/return", s.handle(s.returned)).Methods(http.MethodGet)
	router.Handle("/pay/{token}/status", s.handle(s.status)).Methods(http.MethodGet)
}

func (s site) handle(page func(http.ResponseWriter, *http.Request, view) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// No form-action: the form ends at the provider's cashier, wherever that redirects.
		w.Header().Set("Content-Security-Policy", web.ContentPolicy)
		v := view{L: i18n.Locale{Language: web.Language(w, r, s.secure), Zone: s.zone, Now: s.db.Now()}}
		var err error
		if v.Order, err = orderdb.ByToken(r.Context(), s.db, web.Path(r, "token")); err == nil {
			err = page(w, r, v)
		}
		if err != nil {
			why, status := web.Explain(w, r, err)
			v.Problem = why.In(v.L.Language)
			_ = s.pages.Render(w, status, v.L.Language, "error", v)
		}
	}
}

func toStatus(w http.ResponseWriter, o *order.Order) error {
	web.SeeOther(w, "/pay/"+o.Token+"/status")
	return nil
}

func (s site) checkout(w http.ResponseWriter, r *http.Request, v view) error {
	if !v.Order.Payable(v.L.Now) {
		return toStatus(w, v.Order)
	}
	for _, p := range s.transitions.Providers() {
		if p.Accept(v.Order.Amount) == nil {
			v.Methods = append(v.Methods, p.Methods()...)
		}
	}
	// A cashier for phones stands in for the one for computers, on a phone.
	otherDevice := "wap"
	if strings.Contains(r.UserAgent(), "Mobi") {
		otherDevice = "page"
	}
	v.Methods = slices.DeleteFunc(v.Methods, func(m order.Method) bool { return m.Name == otherDevice })
	return s.pages.Render(w, http.StatusOK, v.L.Language, "checkout", v)
}

func (s site) pay(w http.ResponseWriter, r *http.Request, v view) error {
	if err := web.ParseForm(r); err != nil {
		return err
	}
	var method order.Method
	_, _ = fmt.Sscan(r.PostForm.Get("method"), &method.Provider, &method.Name, &method.Instalments) // Pay names what is wrong.
	started, err := s.transitions.Pay(r.Context(), v.Order.ID, method, order.FromBuyer, "")
	if fault.Is(err, fault.Conflict) {
		return toStatus(w, v.Order)
	}
	if err == nil {
		web.SeeOther(w, started.PayURL)
	}
	return err
}

// returned proves nothing, whatever the provider put in the address. It only brings the next query forward.
func (s site) returned(w http.ResponseWriter, r *http.Request, v view) error {
	if err := s.transitions.BuyerReturned(r.Context(), v.Order); err != nil {
		return err
	}
	return toStatus(w, v.Order)
}

func (s site) status(w http.ResponseWriter, _ *http.Request, v view) error {
	v.Status = string(v.Order.State)
	if v.Order.Received().Minor > 0 && v.Order.Held() == 0 {
		v.Status = "refunded"
	}
	if v.Order.State == order.Paying || v.Order.State == order.Review {
		w.Header().Set("Refresh", "5")
	}
	return s.pages.Render(w, http.StatusOK, v.L.Language, "status", v)
}
