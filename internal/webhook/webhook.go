// Package webhook sends signed messages to the merchant, in the Standard Webhooks format.
package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"paydesk/internal/config"
	"paydesk/internal/outbound"
	"paydesk/internal/postgres"
)

// Timeout is the longest that one attempt takes.
const Timeout = 15 * time.Second

const (
	minSecretBytes = 24
	excerptBytes   = 200
)

// Sender posts to the merchant's one receiver.
type Sender struct {
	url string
	// signers has one for each secret, so that the receiver can change over at any moment of a rotation.
	signers []*standardwebhooks.Webhook
	client  *http.Client
}

// New checks the settings. With none, every attempt fails and says so.
func New(c config.Webhook) (*Sender, error) {
	if c == (config.Webhook{}) {
		return &Sender{}, nil
	}
	if _, ok := config.WebURL(c.URL); !ok {
		return nil, errors.New("CONSOLE_WEBHOOK_URL must be an http or https URL when CONSOLE_WEBHOOK_SECRET is set")
	}
	sender := &Sender{url: c.URL, client: outbound.NewClient(Timeout)}
	for secret := range strings.FieldsSeq(strings.ReplaceAll(c.Secret, ",", " ")) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < minSecretBytes {
			return nil, errSecret
		}
		signer, err := standardwebhooks.NewWebhookRaw(key)
		if err != nil {
			return nil, err
		}
		sender.signers = append(sender.signers, signer)
	}
	if !sender.Configured() {
		return nil, errSecret
	}
	return sender, nil
}

var errSecret = fmt.Errorf("CONSOLE_WEBHOOK_SECRET must be whsec_ and then at least %d random bytes in base64", minSecretBytes)

// Configured reports whether there is a receiver.
func (s *Sender) Configured() bool { return s.signers != nil }

// Result is how one attempt went.
type Result struct {
	// Code is the receiver's status, such as "HTTP 503"; empty if it gave none.
	Code string
	// Problem is empty on success, and Reply is then the start of what the receiver answered.
	Problem, Reply string
}

// Send makes one attempt. Only a 2xx answer is success.
func (s *Sender) Send(ctx context.Context, id string, body []byte) Result {
	if !s.Configured() {
		return Result{Problem: "no receiver is set up: CONSOLE_WEBHOOK_URL is empty"}
	}
	now := time.Now()
	signatures := make([]string, len(s.signers))
	for i, signer := range s.signers {
		var err error
		if signatures[i], err = signer.Sign(id, now, body); err != nil {
			return Result{Problem: err.Error()}
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return Result{Problem: outbound.Describe(err)}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	reply, err := s.client.Do(request)
	if err != nil {
		return Result{Problem: outbound.Describe(err)}
	}
	defer func() { _ = reply.Body.Close() }()
	excerpt, _ := io.ReadAll(io.LimitReader(reply.Body, excerptBytes))

	result := Result{Code: "HTTP " + strconv.Itoa(reply.StatusCode), Reply: strings.TrimSpace(postgres.Excerpt(string(excerpt), excerptBytes))}
	if reply.StatusCode/100 != 2 {
		result.Problem, result.Reply = strings.TrimSpace(result.Code+" "+result.Reply), ""
	}
	return result
}
