package fulfillment

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"paydesk/internal/gate"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
	"paydesk/internal/webhook"
)

// Service makes delivery attempts.
type Service struct {
	db        *postgres.DB
	sender    *webhook.Sender
	providers []provider.Provider
	gate      *gate.Gate
}

// New makes the service.
func New(db *postgres.DB, sender *webhook.Sender, providers []provider.Provider, g *gate.Gate) *Service {
	return &Service{db: db, sender: sender, providers: providers, gate: g}
}

// attempt is one try at a delivery. One made by a person leaves the automatic schedule as it was.
type attempt struct {
	queue.Deliver
	actor string
}

func (a attempt) automatic() bool { return a.actor == "" }

// Deliver makes the attempt that a job asks for, unless it was made already.
func (s *Service) Deliver(ctx context.Context, job queue.Deliver) error {
	return s.try(ctx, attempt{Deliver: job})
}

// Retry attempts everything that the order still owes now, under the same keys as before.
func (s *Service) Retry(ctx context.Context, o *order.Order, actor string) (err error) {
	for _, kind := range o.Owed() {
		err = errors.Join(err, s.try(ctx, attempt{Deliver: queue.Deliver{OrderID: o.ID, Delivery: kind}, actor: actor}))
	}
	return err
}

func (s *Service) try(ctx context.Context, a attempt) error {
	var send func() webhook.Result
	err := s.locked(ctx, a, func(tx *postgres.Tx, o *order.Order, d *order.Delivery) {
		if !a.begin(d, tx.Now) {
			return
		}
		if d.Kind == order.Credits || d.Kind == order.Membership {
			ledger.Book(tx, entryFor(o, d))
			a.finish(tx, o, d, webhook.Result{})
			return
		}
		// If we die while sending, the claim lapses and the sweeper sends the same id again.
		d.ClaimedUntil, d.NextAttemptAt = tx.Now.Add(2*webhook.Timeout), a.afterLostAttempt(d, tx.Now)
		if send = func() webhook.Result { return s.sender.Send(ctx, d.Key, fulfillMessage(o)) }; d.Kind == order.Resource {
			send = func() webhook.Result { return s.confirm(ctx, o) }
		}
		save(tx, o, d)
	})
	if err != nil {
		return s.noteError(ctx, a, err)
	}
	if send == nil {
		return nil
	}
	result := send()
	return s.locked(context.WithoutCancel(ctx), a, func(tx *postgres.Tx, o *order.Order, d *order.Delivery) { a.finish(tx, o, d, result) })
}

// noteError counts a database error as a failed attempt, so that a delivery which can never be booked ends in a case.
func (s *Service) noteError(ctx context.Context, a attempt, cause error) error {
	slog.ErrorContext(ctx, "delivery could not be stored", "order_id", a.OrderID, "kind", a.Delivery, "error", cause)
	return s.locked(ctx, a, func(tx *postgres.Tx, o *order.Order, d *order.Delivery) {
		if a.begin(d, tx.Now) {
			a.finish(tx, o, d, webhook.Result{Problem: "it could not be stored; the server log says why"})
		}
	})
}

func (s *Service) locked(ctx context.Context, a attempt, work func(*postgres.Tx, *order.Order, *order.Delivery)) error {
	err := s.db.InTx(ctx, func(tx *postgres.Tx) error {
		chain, err := orderdb.Lock(ctx, tx, a.OrderID)
		if err != nil {
			return err
		}
		if d := chain.Order.Delivery(a.Delivery); d != nil {
			work(tx, chain.Order, d)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("deliver %s of order %d: %w", a.Delivery, a.OrderID, err)
	}
	return nil
}

// begin reports whether the attempt should go ahead, and counts it.
func (a attempt) begin(d *order.Delivery, now time.Time) bool {
	if !d.Owed() || d.ClaimedUntil.After(now) || (a.automatic() && d.Attempts != a.Attempts) {
		return false
	}
	if a.automatic() {
		d.Attempts++
	}
	return true
}

func (a attempt) afterLostAttempt(d *order.Delivery, now time.Time) time.Time {
	if a.automatic() {
		return now.Add(2 * webhook.Timeout)
	}
	return d.NextAttemptAt
}

func (a attempt) finish(tx *postgres.Tx, o *order.Order, d *order.Delivery, result webhook.Result) {
	d.ClaimedUntil = time.Time{}
	if d.State == order.Delivered || (result.Problem != "" && !d.Owed()) {
		return
	}
	event := order.Event{
		Kind: order.DeliveryAttempted, Source: order.By(a.actor), Actor: a.actor, Code: result.Code,
		Detail: order.Detail{Delivery: d.Kind, Problem: result.Problem, Reply: result.Reply},
	}
	d.LastError = result.Problem
	switch {
	case result.Problem == "":
		d.State, d.DeliveredAt, d.NextAttemptAt = order.Delivered, tx.Now, time.Time{}
		granted := entryFor(o, d)
		event.Kind, event.Detail.Credits, event.Detail.Days = order.DeliveryDone, granted.Credits, granted.Days
	case a.automatic():
		if d.NextAttemptAt = order.NextAttempt(d.Key, d.Attempts, tx.Now); d.Attempts >= quickAttempts {
			d.State = order.DeliveryFailed
		}
	}
	if event.Detail.NextAt = d.NextAttemptAt; result.Problem != "" {
		event.Mark, event.Detail.Provider = order.MarkDeliveryFailed, o.Payment(o.PaidBy).Provider
	}
	orderdb.Append(tx, o.ID, event)
	save(tx, o, d)
}

func entryFor(o *order.Order, d *order.Delivery) ledger.Entry {
	e := ledger.Entry{Key: d.Key, UserID: o.UserID, OrderID: o.ID, Kind: ledger.Purchase}
	if d.Kind == order.Credits {
		e.Credits = o.Credits
	}
	if d.Kind == order.Membership {
		e.Days = o.MembershipDays
	}
	return e
}

// fulfillMessage uses only what a paid order never changes, so every attempt sends the same bytes.
func fulfillMessage(o *order.Order) []byte {
	return webhook.Event{Type: "order.fulfill", Timestamp: o.PaidAt.UTC(), Data: webhook.About(o)}.Body()
}
