// Package callback receives providers' notices.
package callback

import (
	"io"
	"log/slog"
	"net/http"

	"github.com/gorilla/mux"

	"paydesk/internal/handlers/web"
	"paydesk/internal/subscription"
	"paydesk/internal/transition"
)

// Mount adds the routes of each provider that is set up: one for signed notices, and one for each payment's hints.
func Mount(router *mux.Router, transitions *transition.Service, subscriptions *subscription.Service) {
	for _, from := range transitions.Providers() {
		receive := func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			var heard bool
			if err == nil {
				heard, err = subscriptions.Hear(r.Context(), from, body)
			}
			if err == nil && !heard {
				_, err = transitions.Notice(r.Context(), from, transition.Callback{Body: body, PaymentNo: web.Path(r, "payment_no"), Key: web.Path(r, "key")})
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			if err != nil {
				why, status := web.Explain(w, r, err)
				slog.WarnContext(r.Context(), "notice not acknowledged", "provider", from.Name(), "why", why.Error())
				w.WriteHeader(status)
			}
			_, _ = io.WriteString(w, from.Answer(err == nil))
		}
		router.HandleFunc("/callbacks/"+from.Name(), receive).Methods(http.MethodPost)
		router.HandleFunc("/callbacks/"+from.Name()+"/{payment_no}/{key}", receive).Methods(http.MethodPost)
	}
}
