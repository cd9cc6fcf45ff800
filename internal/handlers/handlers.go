// Package handlers mounts the routes of each audience: staff, the merchant's API, providers and buyers.
package handlers

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"paydesk/internal/fault"
	"paydesk/internal/handlers/api"
	"paydesk/internal/handlers/buyer"
	"paydesk/internal/handlers/callback"
	"paydesk/internal/handlers/staff"
	"paydesk/internal/handlers/web"
)

// NewRouter mounts every route. With no token, there are no metrics.
func NewRouter(console *staff.Console, merchant api.Services, metricsToken string) *mux.Router {
	// A user ID may hold a slash, so routes match the encoded path.
	router := mux.NewRouter().UseEncodedPath()
	router.Use(noteRoute)

	callback.Mount(router, console.Transitions, merchant.Subscriptions)
	console.Mount(router)
	api.Mount(router, merchant)
	refuseBuyer := buyer.Mount(router, console.DB, console.Transitions, console.Zone, console.Secure)
	router.HandleFunc("/static/{file}", web.Static).Methods(http.MethodGet, http.MethodHead)
	router.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }).
		Methods(http.MethodGet, http.MethodHead)
	router.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		if console.DB.PingContext(ctx) != nil {
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}).Methods(http.MethodGet, http.MethodHead)
	if metricsToken != "" {
		router.Handle("/metrics", metrics(console.Monitor, metricsToken)).Methods(http.MethodGet)
	}

	refuse := func(why error) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			switch {
			case strings.HasPrefix(r.URL.Path, "/api/"):
				web.Problem(w, r, why)
			case strings.HasPrefix(r.URL.Path, "/pay/"):
				refuseBuyer(why)(w, r)
			default:
				console.Refuse(why).ServeHTTP(w, r)
			}
		}
	}
	// A body that says it is too long is refused unread. A provider is told so in its own words.
	router.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if limit := web.BodyLimit(r.URL.Path); r.ContentLength > limit && !strings.HasPrefix(r.URL.Path, "/callbacks/") {
				refuse(&http.MaxBytesError{Limit: limit})(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	router.NotFoundHandler = refuse(fault.New(fault.NotFound, "no_page"))
	router.MethodNotAllowedHandler = refuse(fault.New(fault.WrongMethod, "method"))
	return router
}
