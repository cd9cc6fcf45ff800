// Package transition is the one service that changes an order, a payment or a refund.
//
// Every change has the same shape: talk to the provider with no transaction open, lock the order's
// chain, ask order.Decide, and write the state, the event, any case and the next job together.
package transition

import (
	"cmp"
	"context"
	"strings"

	"paydesk/internal/audit"
	"paydesk/internal/cases"
	"paydesk/internal/fulfillment"
	"paydesk/internal/gate"
	"paydesk/internal/inbox"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
)

// Service changes orders.
type Service struct {
	db         *postgres.DB
	messages   *notify.Service
	providers  []provider.Provider
	gate       *gate.Gate
	publicURL  string
	rejections *inbox.Recorder
}

// New makes the service. Links to us start with publicURL.
func New(db *postgres.DB, messages *notify.Service, providers []provider.Provider, g *gate.Gate, publicURL string) *Service {
	return &Service{db: db, messages: messages, providers: providers, gate: g, publicURL: publicURL, rejections: inbox.NewRecorder(db)}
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
func (s *Service) apply(tx *postgres.Tx, chain order.Chain, e order.Evidence) order.Outcome {
	o := chain.Order
	if p := o.Payment(e.PaymentNo); p != nil && p.Account == anyAccount && s.boundProvider(p) != nil {
		p.Account = s.boundProvider(p).Account()
	}
	d := order.Decide(chain, e, tx.Now)
	if d.Event == "" {
		return d.Outcome
	}
	was, refunded := o.State, o.Refunded().Minor
	record(tx, o, e, d)
	s.announce(tx, o, was, refunded)

	if d.Payment.NextQueryAt.Equal(tx.Now) {
		queue.Add(tx, queue.Advance{OrderID: o.ID})
	}
	if d.Deliver {
		fulfillment.Plan(tx, o)
		for _, other := range chain.Others {
			s.apply(tx, order.Chain{Order: other}, order.Evidence{Signal: order.Supersede, Source: order.FromSystem})
		}
	}
	s.followUp(tx, chain)
	return d.Outcome
}

// announce tells the merchant and the buyer what has changed since the order had that state and those refunds.
func (s *Service) announce(tx *postgres.Tx, o *order.Order, was order.State, refunded int64) {
	if o.State == order.Paid && was != order.Paid {
		s.messages.Order(tx, o, notify.Paid)
	}
	if o.Refunded().Minor > refunded {
		s.messages.Order(tx, o, notify.Refunded)
	}
	if o.State == order.Closed && was != order.Closed {
		s.messages.Order(tx, o, notify.Closed)
	}
}

var refundOutcomes = map[order.RefundState]audit.Outcome{order.RefundSucceeded: audit.Done, order.RefundFailed: audit.Failed}

// record writes a decision: its event, what it changed, and its case.
func record(tx *postgres.Tx, o *order.Order, e order.Evidence, d order.Decision) {
	event := eventFor(o, e, d)
	event.Mark = d.Mark(o, e)
	orderdb.Append(tx, o.ID, event)
	changed := d.State != o.State || d.Outcome != order.Duplicate || e.Source != order.FromNotice || e.Signal == order.Hint
	o.State, o.Reason = d.State, d.Reason
	if e.Source == order.FromQuery {
		o.LastQueryAt = tx.Now
	}
	if p := o.Payment(d.Payment.No); p != nil && *p != d.Payment {
		*p = d.Payment
		savePayment(tx, p)
	}
	if r := o.Refund(d.Refund.No); r != nil && *r != d.Refund {
		*r = d.Refund
		if saveRefund(tx, r); r.State == order.RefundFailed {
			restore(tx, o, *r)
		}
		if outcome, ended := refundOutcomes[r.State]; ended {
			audit.RecordRefund(tx, r.RequestID, outcome, strings.TrimSpace(r.No+" "+r.Code))
		}
	}
	if d.Deliver {
		o.PaidBy, o.PaidAt = d.Payment.No, d.Payment.PaidAt
	}
	if changed {
		saveOrder(tx, o)
	}
	if d.Resolve != "" {
		cases.Resolve(tx, o, d.Resolve, order.CauseGone)
	}
	about := order.Case{Provider: e.Provider, TradeNo: e.TradeNo, PaymentNo: e.PaymentNo}
	if d.Open != "" {
		about.Kind, about.Amount = d.Open, d.AtStake
		cases.Open(tx, o, about, "")
	}
	if d.RefundedOutside {
		about.Kind, about.Amount = order.CaseRefundedOutside, o.Sum(o.Outside(&d.Payment))
		cases.Open(tx, o, about, "")
	}
}

// followUp draws the consequences of where an order's money now stands.
func (s *Service) followUp(tx *postgres.Tx, chain order.Chain) {
	o := chain.Order
	if bought := o.Payment(o.PaidBy); bought != nil && o.Refundable(bought) == 0 {
		fulfillment.Cancel(tx, o, "")
	}
	s.apply(tx, chain, order.Evidence{Signal: order.Empty, Source: order.FromSystem})
	cases.Refresh(tx, o)
}

func eventFor(o *order.Order, e order.Evidence, d order.Decision) order.Event {
	event := order.Event{
		Kind: d.Event, Source: e.Source, Actor: e.Actor, Code: e.Code, PaymentNo: e.PaymentNo,
		Detail: order.Detail{
			Provider: cmp.Or(e.Provider, d.Payment.Provider), TradeNo: e.TradeNo, Money: e.Amount, Mismatch: d.Mismatch,
			Problem: e.Problem, Digest: e.Digest, ProviderAt: e.ProviderAt, NextAt: d.Payment.NextQueryAt,
		},
	}
	if d.State != o.State {
		event.State = d.State
	}
	if d.Refund.No != "" {
		event.Detail.RefundNo, event.Detail.Money, event.Detail.NextAt = d.Refund.No, o.Sum(d.Refund.Amount), d.Refund.NextAt
	}
	if d.Event == order.PaymentRefundedOutside {
		event.Detail.Money, event.Detail.RefundNo = d.AtStake, e.RefundNo
	}
	if e.Source == order.FromNotice {
		event.Receipt = receipt(d)
	}
	return event
}

func saveOrder(tx *postgres.Tx, o *order.Order) {
	tx.Write("CALL save_order(?, ?, ?, ?, ?, ?, ?)", o.ID, o.State, o.Reason, o.PaidBy, postgres.Time(o.PaidAt), postgres.Time(o.LastQueryAt), postgres.Time(o.DueAt()))
}

func insertPayment(tx *postgres.Tx, o *order.Order, p order.Payment) {
	o.Payments = append(o.Payments, p)
	tx.Write(`INSERT INTO payments (payment_no, order_id, provider, account, method, instalments, phone, reference, resource, state, amount, created_at, expires_at, next_query_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		p.No, o.ID, p.Provider, p.Account, p.Name, p.Instalments, p.Phone, p.Reference, p.Resource, p.State, p.Amount, p.CreatedAt, p.ExpiresAt, postgres.Time(p.NextQueryAt))
}

func savePayment(tx *postgres.Tx, p *order.Payment) {
	tx.Write("CALL save_payment(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", p.No,
		p.State, p.TradeNo, p.Reference, p.PayURL, p.Proof, p.Payer, p.Failure, p.Amount, p.Reported, p.Outside, p.ForeignTotal, p.Notices, p.Queries, p.Unknowns,
		p.Abandoned, p.Sends, postgres.Time(p.SentAt), postgres.Time(p.ClaimedAt), postgres.Time(p.ReturnedAt), postgres.Time(p.HintedAt), postgres.Time(p.PaidAt), postgres.Time(p.NextQueryAt))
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
