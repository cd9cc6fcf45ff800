// Package outbound is how Paydesk calls other servers.
package outbound

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"
)

// NewClient gives a client that has a time limit and follows no redirect.
func NewClient(timeout time.Duration) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 32
	return &http.Client{
		Timeout: timeout, Transport: transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Describe says why a call failed without quoting its URL, which may hold a signature or a secret.
func Describe(err error) string {
	call, ok := errors.AsType[*url.Error](err)
	switch {
	case !ok:
		return err.Error()
	case call.Timeout():
		return "timed out"
	case errors.Is(err, io.EOF):
		return "the connection closed with no reply"
	}
	return call.Err.Error()
}
