package handlers

import (
	"crypto/subtle"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"paydesk/internal/handlers/web"
	"paydesk/internal/health"
)

func metrics(monitor *health.Monitor, token string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send CONSOLE_METRICS_TOKEN as a bearer token", http.StatusUnauthorized)
			return
		}
		figures, err := monitor.Metrics(r.Context())
		if err != nil {
			web.Problem(w, r, err)
			return
		}
		promhttp.HandlerFor(figures, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}
}
