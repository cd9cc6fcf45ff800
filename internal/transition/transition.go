// Package transition is the one service that changes an order or a payment.
//
// Every change has the same shape: talk to the provider with no transaction open, lock the order's
// chain, ask order.Decide, and write the state, the event, any case and the next job together.
package transition

import (
	"cmp"
	"context"

	"paydesk/internal/cases"
	"paydesk/internal/fulfillment"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
)

// Service changes orders.
type Service struct {
	db        *postgres.DB
	outbox    *queue.Outbox
	providers []provider.Provider
	publicURL string
}

// New makes the service. Links to us start with publicURL.
func New(db *postgres.DB, outbox *queue.Outbox, providers []provider.Provider, publicURL string) *Service {
	return &Service{db: db, outbox: outbox, providers: providers, publicURL: publicURL}
}

// Providers lists the providers that are set up.
func (s *Service) Providers() []provider.Provider { return s.providers }

func (s *Service) provider(name string) provider.Provider {
	for _, p := range s.providers {
		if p.Name() == name {
			return p
		}
	}
	return nil
}

// apply decides on evidence for a locked chain, writes the result, and updates the chain in memory.
func (s *Service) apply(ctx context.Context, tx *postgres.Tx, chain order.Chain, e order.Evidence) (order.Outcome, error) {
	o := chain.Order
	d := order.Decide(chain, e, tx.Now)
	if d.Event == "" {
		return d.Outcome, nil
	}
	event := eventFor(e, d)
	if d.State != o.State {
		event.State = d.State
	}
	orderdb.Append(tx, o.ID, event)

	o.State, o.Reason = d.State, d.Reason
	if e.Source == order.FromQuery {
		o.LastQueryAt = tx.Now
	}
	if p := o.Payment(d.Payment.No); p != nil && *p != d.Payment {
		*p = d.Payment
		savePayment(tx, p)
	}
	if d.Deliver {
		o.PaidBy, o.PaidAt = d.Payment.No, d.Payment.PaidAt
	}
	if d.Outcome != order.Duplicate || e.Source != order.FromNotice {
		saveOrder(tx, o)
	}

	if d.Resolve != "" {
		cases.Resolve(tx, o, d.Resolve)
	}
	if d.Open != "" {
		cases.Open(tx, o, order.Case{Kind: d.Open, Provider: e.Provider, TradeNo: e.TradeNo, PaymentNo: e.PaymentNo, Amount: d.AtStake})
	}
	if o.State == order.Paid && o.Refunded() == o.Received() {
		fulfillment.Cancel(tx, o, "")
	}
	var jobs []queue.Job
	if d.Payment.NextQueryAt.Equal(tx.Now) {
		jobs = append(jobs, queue.Advance{OrderID: o.ID})
	}
	if d.Deliver {
		jobs = append(jobs, fulfillment.Plan(tx, o)...)
		for _, other := range chain.Others {
			if _, err := s.apply(ctx, tx, order.Chain{Order: other}, order.Evidence{Signal: order.Supersede, Source: order.FromSystem}); err != nil {
				return "", err
			}
		}
	}
	return d.Outcome, s.outbox.Add(ctx, tx, jobs...)
}

func eventFor(e order.Evidence, d order.Decision) order.Event {
	return order.Event{
		Kind: d.Event, Source: e.Source, Actor: e.Actor, Code: e.Code, PaymentNo: e.PaymentNo,
		Detail: order.Detail{
			Provider: cmp.Or(e.Provider, d.Payment.Provider), TradeNo: e.TradeNo, Money: e.Amount, Mismatch: d.Mismatch,
			Problem: e.Problem, Digest: e.Digest, ProviderAt: e.ProviderAt, NextAt: d.Payment.NextQueryAt,
		},
	}
}

func saveOrder(tx *postgres.Tx, o *order.Order) {
	tx.Write("UPDATE orders SET state = ?, reason = ?, paid_by = ?, paid_at = ?, last_query_at = ?, due_at = ? WHERE id = ?",
		o.State, o.Reason, o.PaidBy, postgres.Time(o.PaidAt), postgres.Time(o.LastQueryAt), postgres.Time(o.DueAt()), o.ID)
}

func savePayment(tx *postgres.Tx, p *order.Payment) {
	tx.Write(`UPDATE payments SET state = ?, trade_no = ?, refunded = ?, queries = ?, unknowns = ?, returned = ?, paid_at = ?, next_query_at = ?
		WHERE payment_no = ?`,
		p.State, p.TradeNo, p.Refunded, p.Queries, p.Unknowns, p.Returned, postgres.Time(p.PaidAt), postgres.Time(p.NextQueryAt), p.No)
}

// locked runs work on an order's locked chain, and gives the order as work left it.
func (s *Service) locked(ctx context.Context, orderID int64, work func(*postgres.Tx, order.Chain) error) (o *order.Order, err error) {
	err = s.db.InTx(ctx, func(tx *postgres.Tx) error {
		chain, err := orderdb.Lock(ctx, tx, orderID)
		if err != nil {
			return err
		}
		o = chain.Order
		return work(tx, chain)
	})
	return o, err
}
