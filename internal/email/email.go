// Package email sends plain-text mail through the configured SMTP server.
package email

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	netmail "net/mail"
	"strings"
	"time"

	"github.com/wneessen/go-mail"

	"paydesk/internal/config"
)

// Timeout is the longest that one attempt takes.
const Timeout = 20 * time.Second

const (
	submissionPort = 587
	tlsPort        = 465
)

// Letter is what a mail says.
type Letter struct {
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

// Sender hands mail to one server.
type Sender struct {
	host    string
	from    *netmail.Address
	options []mail.Option
}

// New checks the settings. Unless the server is on loopback, nothing is sent to it without verified TLS.
func New(c config.SMTP) (*Sender, error) {
	if c == (config.SMTP{}) {
		return &Sender{}, nil
	}
	required := map[string]string{"HOST": c.Host, "FROM": c.From}
	if c.Username != "" || c.Password != "" {
		required["USERNAME"], required["PASSWORD"] = c.Username, c.Password
	}
	if err := config.Require("SMTP", "CONSOLE_SMTP_", required); err != nil {
		return nil, err
	}
	from, err := netmail.ParseAddress(c.From)
	if err != nil {
		return nil, errors.New(`CONSOLE_SMTP_FROM must be an address, such as "My Shop <pay@example.com>"`)
	}
	s := &Sender{host: c.Host, from: from, options: []mail.Option{mail.WithPort(cmp.Or(c.Port, submissionPort)), mail.WithTimeout(Timeout)}}
	auth := mail.SMTPAuthAutoDiscover
	switch {
	case c.Port == tlsPort:
		s.options = append(s.options, mail.WithSSL())
	case config.Loopback(c.Host):
		s.options, auth = append(s.options, mail.WithTLSPolicy(mail.NoTLS)), mail.SMTPAuthPlainNoEnc
	default:
		s.options = append(s.options, mail.WithTLSPolicy(mail.TLSMandatory))
	}
	if c.Username != "" {
		s.options = append(s.options, mail.WithSMTPAuth(auth), mail.WithUsername(c.Username), mail.WithPassword(c.Password))
	}
	if _, err := mail.NewClient(s.host, s.options...); err != nil {
		return nil, fmt.Errorf("the SMTP settings: %w", err)
	}
	return s, nil
}

// Configured reports whether there is a server.
func (s *Sender) Configured() bool { return s.host != "" }

// ErrRecipient is a refusal of the address, which another attempt will not change.
var ErrRecipient = errors.New("the mail server refused the address")

// Send makes one attempt. Every attempt with one key has one Message-ID. Errors never quote the recipient.
func (s *Sender) Send(ctx context.Context, key, to string, letter Letter) error {
	if !s.Configured() {
		return errors.New("no mail server is set up: CONSOLE_SMTP_HOST is empty")
	}
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	message.FromMailAddress(s.from)
	if message.To(to) != nil {
		return ErrRecipient
	}
	message.Subject(letter.Subject)
	message.SetMessageIDWithValue(key + s.from.Address[strings.LastIndex(s.from.Address, "@"):])
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, letter.Text)

	client, err := mail.NewClient(s.host, s.options...)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = client.DialAndSendWithContext(ctx, message)
	refusal, refused := errors.AsType[*mail.SendError](err)
	switch {
	case message.IsDelivered():
		return nil // Even if saying goodbye failed.
	case refused && refusal.Reason == mail.ErrSMTPRcptTo && refusal.ErrorCode() >= 550:
		return fmt.Errorf("%w: SMTP %d", ErrRecipient, refusal.ErrorCode())
	case refused:
		return fmt.Errorf("%s failed: SMTP %d %s", refusal.Reason, refusal.ErrorCode(), refusal.EnhancedStatusCode())
	}
	return err
}
