package handlers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"paydesk/internal/config"
	"paydesk/internal/handlers/web"
)

const shutdownGrace = 30 * time.Second

// Serve answers on the listener until ctx ends, and then lets the requests in hand finish.
func Serve(ctx context.Context, listener net.Listener, router http.Handler, settings config.Config) error {
	server := &http.Server{
		Handler:           guard(router, settings.SecureCookies(), settings.TrustedProxies),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(slog.Default().Handler(), slog.LevelError),
	}
	stopped := make(chan error, 1)
	defer context.AfterFunc(ctx, func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		stopped <- server.Shutdown(grace)
	})()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve: %w", err)
	}
	return <-stopped
}

// guard gives every request its safe headers, its size limit and its log line.
func guard(next http.Handler, secure bool, proxies []netip.Prefix) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started, id := time.Now(), rand.Text()[:12]
		header := w.Header()
		header.Set(web.RequestIDHeader, id)
		header.Set("Content-Security-Policy", web.ContentPolicy+"; form-action 'self'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if secure {
			header.Set("Strict-Transport-Security", "max-age=31536000")
		}
		r.RemoteAddr = client(r, proxies)
		r.Body = http.MaxBytesReader(w, r.Body, web.BodyLimit(r.URL.Path))

		reply := &recorder{ResponseWriter: w, status: http.StatusOK}
		next.ServeHTTP(reply, r)
		slog.LogAttrs(r.Context(), slog.LevelInfo, "request", slog.String("request_id", id), slog.String("method", r.Method),
			slog.String("route", reply.route), slog.Int("status", reply.status), slog.Float64("ms", float64(time.Since(started).Microseconds())/1000))
	})
}

// client is the nearest address that is not a trusted proxy. Anything further left could be forged.
func client(r *http.Request, proxies []netip.Prefix) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := peer.Addr().Unmap()
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		before, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || !slices.ContainsFunc(proxies, func(proxy netip.Prefix) bool { return proxy.Contains(address) }) {
			break
		}
		address = before.Unmap().WithZone("")
	}
	return address.String()
}

type recorder struct {
	http.ResponseWriter
	status int
	route  string
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// noteRoute has the log name the route's pattern. The path itself may hold a buyer's token.
func noteRoute(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reply, ok := w.(*recorder); ok {
			reply.route, _ = mux.CurrentRoute(r).GetPathTemplate()
		}
		next.ServeHTTP(w, r)
	})
}
