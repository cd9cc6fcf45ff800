// Package callback receives providers' notices.
package callback

import (
	"io"
	"log/slog"
	"net/http"

	"github.com/gorilla/mux"

	"paydesk/internal/handlers/web"
	"paydesk/internal/transition"
)

// Mount adds a route for each provider that is set up.
func Mount(router *mux.Router, transitions *transition.Service) {
	for _, from := range transitions.Providers() {
		router.HandleFunc("/callbacks/"+from.Name(), func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err == nil {
				_, err = transitions.Notice(r.Context(), from, body)
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			if err != nil {
				why, status := web.Explain(w, r, err)
				slog.WarnContext(r.Context(), "notice not acknowledged", "provider", from.Name(), "why", why.Error())
				w.WriteHeader(status)
			}
			_, _ = io.WriteString(w, from.Answer(err == nil))
		}).Methods(http.MethodPost)
	}
}
