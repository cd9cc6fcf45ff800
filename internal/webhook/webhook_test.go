package webhook_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"paydesk/internal/config"
	"paydesk/internal/webhook"
)

func secret(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

func send(t *testing.T, secrets string, receiver http.HandlerFunc) webhook.Result {
	t.Helper()
	server := httptest.NewServer(receiver)
	defer server.Close()
	sender, err := webhook.New(config.Webhook{URL: server.URL, Secret: secrets})
	if err != nil {
		t.Fatal(err)
	}
	return sender.Send(t.Context(), "msg_1", []byte(`{}`))
}

func TestDuringARotationEitherSecretVerifies(t *testing.T) {
	for held, want := range map[string]string{"new": "HTTP 200", "old": "HTTP 200", "other": "HTTP 401"} {
		result := send(t, secret("new")+", "+secret("old"), func(w http.ResponseWriter, r *http.Request) {
			verifier, _ := standardwebhooks.NewWebhook(secret(held))
			if body, _ := io.ReadAll(r.Body); verifier.Verify(body, r.Header) != nil {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		if result.Code != want {
			t.Errorf("a receiver with the %s secret: %+v", held, result)
		}
	}
}

func TestRedirectIsAFailureAndALongReplyIsCut(t *testing.T) {
	var calls atomic.Int64
	result := send(t, secret("a"), func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusTemporaryRedirect)
		_, _ = io.WriteString(w, strings.Repeat("长", 1000))
	})
	if calls.Load() != 1 || result.Problem != "HTTP 307 "+strings.Repeat("长", 66) {
		t.Errorf("%d calls: %+v", calls.Load(), result)
	}
}
