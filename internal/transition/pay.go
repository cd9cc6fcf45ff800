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

// NewPayment is how the buyer wants to pay. A method that takes no phone number ignores it.
type NewPayment struct {
	order.Method
	Phone string `json:"phone"`
}

// Pay starts a payment, and calls nobody. While one is live it is kept, whatever method is asked for, and started is false.
func (s *Service) Pay(ctx context.Context, orderID int64, n NewPayment, source order.Source, actor string) (o *order.Order, started bool, err error) {
	chosen, offer, err := s.offering(n.Method)
	if err != nil {
		return nil, false, err
	}
	var phone string
	if offer.ReadPhone != nil && n.Phone != "" {
		if phone, err = offer.ReadPhone(n.Phone); err != nil {
			return nil, false, err
		}
	}
	o, err = s.locked(ctx, orderID, func(tx *postgres.Tx, chain order.Chain) error {
		o := chain.Order
		d := order.Decide(chain, order.Evidence{Signal: order.Start}, tx.Now)
		if d.Outcome == order.Refused && o.Payable(tx.Now) {
			return fault.New(fault.Conflict, "too_many_payments", order.MaxPayments)
		}
		if d.Outcome == order.Refused {
			return notPayable(o)
		}
		if started = d.Outcome == order.Applied; !started {
			return nil
		}
		if err := chosen.Accept(o.Amount); err != nil {
			return err
		}
		p := order.Payment{
			No: NewNumber("PM", tx.Now), Method: n.Method, Phone: phone, Account: chosen.Account(), State: order.PaymentProcessing,
			Amount: o.Minor, CreatedAt: tx.Now, ExpiresAt: chosen.Deadline(tx.Now, o.ExpiresAt),
		}
		p.NextQueryAt = order.NextQuery(o, &p, tx.Now)
		if _, inBackground := chosen.(provider.Starter); inBackground {
			p.State, p.NextQueryAt = order.PaymentQueued, tx.Now
			queue.Add(tx, queue.Advance{OrderID: o.ID})
		}
		startPayment(tx, o, p, order.Event{Mark: order.MarkStarted, Source: source, Actor: actor})
		return nil
	})
	return o, started, err
}

func startPayment(tx *postgres.Tx, o *order.Order, p order.Payment, e order.Event) {
	insertPayment(tx, o, p)
	o.State = order.Paying
	saveOrder(tx, o)
	e.Kind, e.PaymentNo, e.State, e.Detail = order.PaymentStarted, p.No, o.State, order.Detail{Provider: p.Provider, Method: p.Method}
	orderdb.Append(tx, o.ID, e)
}

// Prompt brings forward the query of a live payment, as the buyer's Return, Check or Abandon. Most calls change nothing, and take no lock.
func (s *Service) Prompt(ctx context.Context, o *order.Order, signal order.Signal) error {
	live := o.LivePayment()
	if live == nil {
		return nil
	}
	e := order.Evidence{Signal: signal, Source: order.FromBuyer, PaymentNo: live.No}
	if order.Decide(order.Chain{Order: o}, e, s.db.Now()).Event == "" {
		return nil
	}
	_, _, err := s.answered(ctx, o.ID, e)
	return err
}

func notPayable(o *order.Order) error {
	if o.Open() && !o.AtCheckout() {
		return fault.New(fault.Conflict, "no_checkout")
	}
	if o.Open() {
		return fault.New(fault.Conflict, "order_expired")
	}
	return fault.New(fault.Conflict, "order_is_"+string(o.State))
}

// Offers lists the ways in which an order can be paid.
func (s *Service) Offers(o *order.Order) (offers []provider.Offer) {
	for _, p := range s.providers {
		if p.Accept(o.Amount) == nil {
			offers = append(offers, p.Offers()...)
		}
	}
	return offers
}

// InApp reports whether the buyer approves in an app, so that the method has no cashier.
func (s *Service) InApp(method order.Method) bool {
	_, offer, _ := s.offering(method)
	return offer.ReadPhone != nil
}

// offering finds the provider that offers a method, or names the field that none of them takes.
func (s *Service) offering(method order.Method) (provider.Provider, provider.Offer, error) {
	chosen := s.provider(method.Provider)
	if chosen == nil {
		return nil, provider.Offer{}, fault.Field("provider", "no_provider", postgres.Excerpt(method.Provider, 40))
	}
	var names, terms []string
	for _, offer := range chosen.Offers() {
		if offer.Method == method {
			return chosen, offer, nil
		}
		names = append(names, offer.Name)
		if offer.Name == method.Name {
			terms = append(terms, strconv.Itoa(offer.Instalments))
		}
	}
	if terms != nil {
		return nil, provider.Offer{}, fault.Field("instalments", "one_of", strings.Join(terms, ", "))
	}
	return nil, provider.Offer{}, fault.Field("method", "one_of", strings.Join(slices.Compact(names), ", "))
}

// boundProvider is the provider that knows the payment. Another account would wrongly say "not found".
func (s *Service) boundProvider(p *order.Payment) provider.Provider {
	if found := s.provider(p.Provider); found != nil && (found.Account() == p.Account || p.Account == anyAccount) {
		return found
	}
	return nil
}
