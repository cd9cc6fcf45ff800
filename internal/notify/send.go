package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/email"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
	"paydesk/internal/webhook"
)

// ClaimDue gives a function that leases a channel's due messages, oldest first. An order's message waits for
// the first attempt at those before it, so they arrive in order unless one fails.
func ClaimDue(channel queue.Channel) func(context.Context, *postgres.Tx, int) ([]queue.Job, error) {
	return func(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
		return queue.Claim[queue.Message](ctx, tx, limit, `UPDATE messages SET due_at = ?1 WHERE id = ANY (ARRAY(
			SELECT id FROM messages m WHERE channel = ?3 AND due_at <= ?0 AND NOT EXISTS (
				SELECT FROM messages WHERE order_id = m.order_id AND channel = ?3 AND id < m.id AND result = '' OFFSET 0)
			ORDER BY due_at LIMIT ?2 FOR UPDATE SKIP LOCKED)) RETURNING id, channel, attempts`, channel)
	}
}

type message struct {
	Key       string          `json:"key"`
	Recipient string          `json:"recipient"`
	Content   json.RawMessage `json:"content"`
	// Stale is set once the request that it is about has been decided.
	Stale bool `json:"stale"`
}

// outcome is the end of one attempt.
type outcome struct{ state, result string }

// Send makes the attempt that a job asks for, unless it was made already.
func (s *Service) Send(ctx context.Context, job queue.Message) error {
	var m message
	err := s.DB.Read(ctx, &m, `UPDATE messages m SET attempts = attempts + 1, due_at = ? WHERE id = ? AND attempts = ? AND state = 'pending'
		RETURNING json_build_object('key', key, 'content', content,
			'recipient', coalesce(nullif(recipient, ''), (SELECT email FROM orders WHERE id = m.order_id)),
			'stale', (SELECT state <> 'pending' FROM requests WHERE id = m.request_id))`, s.DB.Now().Add(queue.Lease), job.ID, job.Attempts)
	if errors.Is(err, postgres.ErrNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("claim message %d: %w", job.ID, err)
	}
	var ended outcome
	if job.Channel == queue.Events {
		ended = s.post(ctx, job.ID, m)
	} else {
		ended = s.mail(ctx, m)
	}
	var next time.Time
	if ended.state == "pending" {
		if next = order.NextAttempt(m.Key, job.Attempts+1, s.DB.Now()); next.IsZero() {
			ended.state = "failed"
		}
	}
	if ended.state == "failed" {
		slog.ErrorContext(ctx, "message given up; console messages retry sends it again", "id", job.ID, "channel", job.Channel, "result", ended.result)
	}
	_, err = s.DB.ExecContext(context.WithoutCancel(ctx), "UPDATE messages SET state = ?, result = ?, due_at = ? WHERE id = ? AND state = 'pending'",
		ended.state, postgres.Excerpt(ended.result, 300), postgres.Time(next), job.ID)
	return err
}

func (s *Service) post(ctx context.Context, id int64, m message) outcome {
	var event webhook.Envelope[json.RawMessage]
	if err := json.Unmarshal(m.Content, &event); err != nil {
		return outcome{"failed", err.Error()}
	}
	event.Sequence = id
	result := s.Webhooks.Send(ctx, m.Key, event.Body())
	if result.Problem != "" {
		return outcome{"pending", result.Problem}
	}
	return outcome{"sent", result.Code}
}

func (s *Service) mail(ctx context.Context, m message) outcome {
	if m.Stale || m.Recipient == "" {
		return outcome{"dropped", "no longer needed"}
	}
	var letter email.Letter
	err := json.Unmarshal(m.Content, &letter)
	if err == nil {
		err = s.Mail.Send(ctx, m.Key, m.Recipient, letter)
	}
	switch {
	case errors.Is(err, email.ErrRecipient):
		return outcome{"failed", err.Error()}
	case err != nil:
		return outcome{"pending", err.Error()}
	}
	return outcome{"sent", "accepted"}
}

// RetryFailed gives every message that was given up a new round of attempts, under its old id, for the operator.
func RetryFailed(ctx context.Context, db *postgres.DB) (count int, err error) {
	err = db.InTx(ctx, func(tx *postgres.Tx) error {
		err := tx.Read(ctx, &count, `WITH again AS (UPDATE messages SET state = 'pending', attempts = 0, result = '', due_at = ? WHERE state = 'failed' RETURNING 1)
			SELECT to_json(count(*)) FROM again`, tx.Now)
		audit.Record(tx, authz.Operator, audit.Entry{Action: audit.RetryMessages, Detail: fmt.Sprint(count)})
		return err
	})
	return count, err
}
