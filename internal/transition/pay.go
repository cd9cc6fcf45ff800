package transition

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
)

// Started is a live payment, and where the buyer pays it.
type Started struct {
	Payment order.Payment
	PayURL  string
	// New is false if the order already had this payment.
	New bool
}

// CheckoutURL is the buyer's page for an order.
func (s *Service) CheckoutURL(o *order.Order) string { return s.publicURL + "/pay/" + o.Token }

// Pay starts a payment. While one is live, it gives that one again, whatever method is asked for.
func (s *Service) Pay(ctx context.Context, orderID int64, method order.Method, source order.Source, actor string) (started Started, err error) {
	chosen, err := s.offering(method)
	if err != nil {
		return started, err
	}
	o, err := s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		o := chain.Order
		d := order.Decide(chain, order.Evidence{Signal: order.Start}, tx.Now)
		if d.Outcome == order.Refused {
			return notPayable(o)
		}
		if started.New = d.Outcome == order.Applied; !started.New {
			return nil
		}
		if err := chosen.Accept(o.Amount); err != nil {
			return err
		}
		p := order.Payment{
			No: newNumber("PM", tx.Now), Method: method, Account: chosen.Account(), State: order.PaymentProcessing,
			Amount: o.Minor, CreatedAt: tx.Now, ExpiresAt: chosen.Deadline(tx.Now, o.ExpiresAt),
		}
		p.NextQueryAt = order.NextQuery(o, &p, tx.Now)
		insertPayment(tx, o, p)
		o.State = d.State
		saveOrder(tx, o)
		orderdb.Append(tx, o.ID, order.Event{
			Kind: d.Event, Source: source, Actor: actor, PaymentNo: p.No, State: o.State,
			Detail: order.Detail{Provider: p.Provider, Method: method},
		})
		return nil
	})
	if err != nil {
		return started, err
	}

	started.Payment = *o.LivePayment()
	bound := s.boundProvider(&started.Payment)
	if bound == nil {
		return started, fault.New(fault.Conflict, "other_account")
	}
	checkout := s.CheckoutURL(o)
	started.PayURL, err = bound.PayURL(o, &started.Payment, provider.Links{
		Notify: s.publicURL + "/callbacks/" + bound.Name(), Return: checkout + "/return", Checkout: checkout,
	})
	return started, err
}

func notPayable(o *order.Order) error {
	if o.Open() {
		return fault.New(fault.Conflict, "order_expired")
	}
	return fault.New(fault.Conflict, "order_is_"+string(o.State))
}

// offering finds the provider that offers a method, or names the field that none of them takes.
func (s *Service) offering(method order.Method) (provider.Provider, error) {
	chosen := s.provider(method.Provider)
	if chosen == nil {
		return nil, fault.Field("provider", "no_provider", postgres.Excerpt(method.Provider, 40))
	}
	var names, terms []string
	for _, offered := range chosen.Methods() {
		if offered == method {
			return chosen, nil
		}
		names = append(names, offered.Name)
		if offered.Name == method.Name {
			terms = append(terms, strconv.Itoa(offered.Instalments))
		}
	}
	if terms != nil {
		return nil, fault.Field("instalments", "one_of", strings.Join(terms, ", "))
	}
	return nil, fault.Field("method", "one_of", strings.Join(slices.Compact(names), ", "))
}

// boundProvider is the provider that knows the payment. Another account would wrongly say "not found".
func (s *Service) boundProvider(p *order.Payment) provider.Provider {
	if found := s.provider(p.Provider); found != nil && found.Account() == p.Account {
		return found
	}
	return nil
}

// BuyerReturned queues one query for the live payment, the first time that the buyer comes back from it.
func (s *Service) BuyerReturned(ctx context.Context, o *order.Order) error {
	if live := o.LivePayment(); live == nil || live.Returned {
		return nil
	}
	_, err := s.locked(ctx, o.ID, func(tx *postgres.Tx, chain order.Chain) error {
		live := chain.Order.LivePayment()
		if live == nil || live.Returned {
			return nil
		}
		live.Returned, live.NextQueryAt = true, tx.Now
		savePayment(tx, live)
		saveOrder(tx, chain.Order)
		orderdb.Append(tx, o.ID, order.Event{Kind: order.BuyerReturned, Source: order.FromBuyer, PaymentNo: live.No})
		return s.outbox.Add(ctx, tx, queue.Advance{OrderID: o.ID})
	})
	return err
}
