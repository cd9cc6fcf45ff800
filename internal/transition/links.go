package transition

import (
	"crypto/sha256"
	"fmt"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/provider"
)

// CheckoutURL is the buyer's page for an order.
func (s *Service) CheckoutURL(o *order.Order) string { return s.publicURL + o.BuyerPath() }

// PayURL is the provider's link for a payment. It is empty if the provider has given none.
func (s *Service) PayURL(o *order.Order, p *order.Payment) (string, error) {
	bound := s.boundProvider(p)
	if bound == nil {
		return "", fault.New(fault.Conflict, "other_account")
	}
	return bound.PayURL(o, p, s.links(o, p))
}

// WaitingPath is the buyer's waiting page for a payment. It moves on to the cashier, if one is to come.
func (s *Service) WaitingPath(o *order.Order, p *order.Payment) string {
	if s.InApp(p.Method) {
		return o.BuyerPath() + "/status"
	}
	return o.BuyerPath() + "/status?continue=1"
}

// NextURL is where to send the buyer of a live payment: the provider's link, or else the waiting page.
func (s *Service) NextURL(o *order.Order, p *order.Payment) (string, error) {
	link, err := s.PayURL(o, p)
	if link == "" && err == nil {
		return s.publicURL + s.WaitingPath(o, p), nil
	}
	return link, err
}

func (s *Service) links(o *order.Order, p *order.Payment) provider.Links {
	notify, checkout := s.publicURL+"/callbacks/"+p.Provider, s.CheckoutURL(o)
	return provider.Links{Notify: notify, Hint: notify + "/" + p.No + "/" + hintKey(o, p.No), Return: checkout + "/return", Checkout: checkout}
}

// hintKey makes a payment's callback address unguessable, without giving the buyer's token away.
func hintKey(o *order.Order, paymentNo string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte("hint "+o.Token+" "+paymentNo)))
}
