// Package notify tells the merchant, buyers and leads what has happened, by webhook and e-mail. A message is
// stored in the transaction of its cause, and sent later, at least once. Nothing waits for it.
package notify

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/email"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
	"paydesk/internal/webhook"
)

// Service stores and sends messages. A channel with no settings stores none.
type Service struct {
	DB        *postgres.DB
	Webhooks  *webhook.Sender
	Mail      *email.Sender
	PublicURL string
	Zone      *time.Location
}

// Topic is what a message is about. That of a webhook is its type.
type Topic string

// The topics.
const (
	Created  Topic = "order.created"
	Paid     Topic = "order.paid"
	Closed   Topic = "order.closed"
	Refunded Topic = "order.refunded"
	updated  Topic = "subscription.updated"
	receipt  Topic = "receipt"
	approval Topic = "approval"
	fired    Topic = "alert.fired"
	resolved Topic = "alert.resolved"
)

// Status is how a message about an order has fared.
type Status struct {
	Topic    Topic  `json:"topic"`
	State    string `json:"state"`
	Attempts int    `json:"attempts"`
	// Result is the answer to the last attempt.
	Result string `json:"result"`
}

type draft struct {
	channel                      queue.Channel
	topic                        Topic
	orderID, occasion, requestID int64
	recipient                    string
}

func (d draft) store(tx *postgres.Tx, content any) {
	tx.Write(`INSERT INTO messages (channel, key, order_id, topic, occasion, request_id, recipient, content, created_at, due_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		d.channel, "msg_"+rand.Text(), bun.NullZero(d.orderID), d.topic, d.occasion, bun.NullZero(d.requestID), d.recipient, postgres.JSON(content), tx.Now, tx.Now)
}

// Order announces what has just happened to a locked order: once for each topic, and once for each rise in its refunds.
func (s *Service) Order(tx *postgres.Tx, o *order.Order, topic Topic) {
	if s.Webhooks.Configured() {
		data := webhook.About(o)
		data.Standing = &webhook.Standing{
			State: o.State, Reason: o.Reason, Received: o.Received().Minor, Refunded: o.Refunded().Minor, ExpiresAt: o.ExpiresAt.UTC().Truncate(time.Second),
		}
		d := draft{channel: queue.Events, topic: topic, orderID: o.ID}
		if topic == Refunded {
			d.occasion = data.Refunded
		}
		d.store(tx, webhook.Event{Type: string(topic), Timestamp: tx.Now.UTC(), Data: data})
	}
	if topic == Paid && o.Email != "" && s.Mail.Configured() {
		p := o.Payment(o.PaidBy)
		draft{channel: queue.Mail, topic: receipt, orderID: o.ID}.store(tx, s.letter(func(l i18n.Locale) (string, string) {
			price := l.Price(o.Sum(p.Amount))
			return l.T("mail.receipt_subject", price), l.T("mail.receipt", o.Name, price, o.No, l.Method(p.Method), p.No, l.Moment(o.PaidAt), s.PublicURL+o.BuyerPath())
		}))
	}
}

// Subscription tells the merchant where a subscription now stands. data is as the API gives it.
func (s *Service) Subscription(tx *postgres.Tx, data any) {
	if s.Webhooks.Configured() {
		draft{channel: queue.Events, topic: updated}.store(tx, webhook.Envelope[any]{Type: string(updated), Timestamp: tx.Now.UTC(), Data: data})
	}
}

// Approval is a request that waits for a lead.
type Approval struct {
	ID                 int64
	Requester, OrderNo string
	Title              func(*i18n.Language) string
	ExpiresAt          time.Time
}

// Leads tells each of them that a request waits. Its reason stays in the console, since it may name the buyer.
func (s *Service) Leads(tx *postgres.Tx, leads []string, a Approval) {
	if !s.Mail.Configured() {
		return
	}
	letter := s.letter(func(l i18n.Locale) (string, string) {
		act := a.Title(l.Language)
		if a.OrderNo != "" {
			act += " · " + a.OrderNo
		}
		return l.T("mail.approval_subject", a.Title(l.Language)), l.T("mail.approval", a.Requester, act, l.Moment(a.ExpiresAt), fmt.Sprintf("%s/approvals/%d", s.PublicURL, a.ID))
	})
	for _, lead := range leads {
		if lead != a.Requester {
			draft{channel: queue.Mail, topic: approval, requestID: a.ID, recipient: lead}.store(tx, letter)
		}
	}
}

// Alert tells the merchant's receiver and the leads that an alert has fired, or has resolved.
func (s *Service) Alert(tx *postgres.Tx, leads []string, a webhook.Alert, words func(*i18n.Language) string) {
	topic, key := fired, "mail.alert_fired"
	if !a.ResolvedAt.IsZero() {
		topic, key = resolved, "mail.alert_resolved"
	}
	if s.Webhooks.Configured() {
		a.Text = words(i18n.English)
		draft{channel: queue.Events, topic: topic}.store(tx, webhook.Envelope[webhook.Alert]{Type: string(topic), Timestamp: tx.Now.UTC(), Data: a})
	}
	letter := s.letter(func(l i18n.Locale) (string, string) {
		subject := l.T(key, words(l.Language))
		return subject, l.T("mail.alert", subject, l.Moment(a.FiredAt), s.PublicURL+"/health")
	})
	for _, lead := range leads {
		if s.Mail.Configured() {
			draft{channel: queue.Mail, topic: topic, recipient: lead}.store(tx, letter)
		}
	}
}

// letter is written in both languages, since we do not know which its reader prefers.
func (s *Service) letter(write func(i18n.Locale) (subject, text string)) email.Letter {
	var subjects, texts []string
	for _, language := range []*i18n.Language{i18n.Chinese, i18n.English} {
		subject, text := write(i18n.Locale{Language: language, Zone: s.Zone})
		subjects, texts = append(subjects, subject), append(texts, text)
	}
	return email.Letter{Subject: strings.Join(subjects, " / "), Text: strings.Join(texts, "\n----------\n\n")}
}
