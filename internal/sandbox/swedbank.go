package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"
)

// The sandbox's one payee at Swedbank Pay.
const (
	SwedbankToken = "sandbox-token"
	PayeeID       = "5cabf558-0000-4000-8000-000000000001"
	// NoSwish is a number whose owner has no Swish.
	NoSwish = "+46700000000"
)

// Transaction is a sale or a reversal.
type Transaction struct {
	Type           string    `json:"type"`
	State          string    `json:"state"`
	Number         int64     `json:"number"`
	Amount         int64     `json:"amount"`
	PayeeReference string    `json:"payeeReference"`
	Updated        time.Time `json:"updated"`
	Problem        *trouble  `json:"problem,omitempty"`
	Operations     []link    `json:"operations,omitempty"`
}

// SwishPayment is a payment, or a payment order, as Swedbank Pay knows it.
type SwishPayment struct {
	ID, OrderReference, PayeeReference string
	Hosted, Aborted                    bool
	Amount                             int64
	Description, Phone                 string
	CallbackURL, CompleteURL           string
	Sales, Reversals                   []Transaction
}

func (p *SwishPayment) sale(state string) *Transaction {
	if i := slices.IndexFunc(p.Sales, func(t Transaction) bool { return t.State == state }); i >= 0 {
		return &p.Sales[i]
	}
	return nil
}

func (p *SwishPayment) books() Books {
	books := Books{Refunds: map[string]int64{}}
	for _, t := range slices.Concat(p.Sales, p.Reversals) {
		if t.State == "Completed" && t.Type == "Sale" {
			books.Paid += t.Amount
		} else if t.State == "Completed" {
			books.Refunds[t.PayeeReference] += t.Amount
		}
	}
	return books
}

// Swedbank is a stand-in for both of Swedbank Pay's APIs, its hosted page, and the buyer's Swish app.
type Swedbank struct {
	*switches
	// payments are by id, and newest by Paydesk's number. references have been used, and are refused again.
	payments, newest map[string]*SwishPayment
	references       map[string]bool
}

// NewSwedbank makes one with no payments.
func NewSwedbank(now func() time.Time) *Swedbank {
	return &Swedbank{
		switches: newSwitches(now, "application/json", ""),
		payments: map[string]*SwishPayment{}, newest: map[string]*SwishPayment{}, references: map[string]bool{},
	}
}

// KeepIn loads the payments from a journal, and appends every later change to it.
func (s *Swedbank) KeepIn(journal io.ReadWriter) { s.journal = replay(journal, s.keep) }

func (s *Swedbank) keep(p *SwishPayment) {
	s.payments[p.ID], s.newest[p.OrderReference], s.references[p.PayeeReference] = p, p, true
	for _, t := range p.Reversals {
		s.references[t.PayeeReference] = true
	}
	_ = json.NewEncoder(s.journal).Encode(p) // A demo that cannot keep it still works until it stops.
}

// Payment reads the newest payment that was created under Paydesk's number. It is zero if there is none.
func (s *Swedbank) Payment(paymentNo string) (copied SwishPayment) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if p := s.newest[paymentNo]; p != nil {
		copied = *p
		copied.Sales, copied.Reversals = slices.Clone(p.Sales), slices.Clone(p.Reversals)
	}
	return copied
}

// Books implements Provider.
func (s *Swedbank) Books(paymentNo string) Books {
	p := s.Payment(paymentNo)
	return p.books()
}

func (s *Swedbank) transaction(kind, state, reference string, amount int64) Transaction {
	return Transaction{Type: kind, State: state, Number: 4e10 + rand.Int64N(1e10), Amount: amount, PayeeReference: reference, Updated: s.now()}
}

// happen changes a payment, and then sends its callback through the switches.
func (s *Swedbank) happen(paymentNo string, change func(*SwishPayment) error) error {
	s.mutex.Lock()
	p, err := s.newest[paymentNo], errNoTrade
	if p != nil {
		err = change(p)
		s.keep(p)
	}
	s.mutex.Unlock()
	if err == nil {
		s.dispatch(s.callback(s.Payment(paymentNo)))
	}
	return err
}

func (s *Swedbank) callback(p SwishPayment) notice {
	if p.Hosted {
		return notice{p.CallbackURL, fmt.Sprintf(`{"orderReference":%q,"paymentOrder":{"id":%q,"instrument":"Swish","number":1}}`, p.OrderReference, p.ID)}
	}
	return notice{p.CallbackURL, fmt.Sprintf(`{"payment":{"id":%q,"number":1},"transaction":{"id":"%[1]s/sales/1","number":2}}`, p.ID)}
}

// Pay implements Provider.
func (s *Swedbank) Pay(paymentNo string) error { return s.pay(paymentNo, false) }

// PayLate implements Provider.
func (s *Swedbank) PayLate(paymentNo string) error { return s.pay(paymentNo, true) }

func (s *Swedbank) pay(paymentNo string, late bool) error {
	return s.happen(paymentNo, func(p *SwishPayment) error {
		open := p.sale("AwaitingActivity")
		switch {
		case p.sale("Completed") != nil:
			return errors.New("the payment is already paid")
		case open != nil:
			open.State, open.Amount, open.Updated, open.Operations = "Completed", p.Amount, s.now(), nil
		case (late && len(p.Sales) > 0) || (p.Hosted && (late || !p.Aborted)):
			p.Sales = append(p.Sales, s.transaction("Sale", "Completed", p.PayeeReference, p.Amount))
		default:
			return errors.New("no request to pay is open")
		}
		return nil
	})
}

// Abandon implements Provider: the buyer cancels in the app, or on the hosted page.
func (s *Swedbank) Abandon(paymentNo string) error {
	return s.happen(paymentNo, func(p *SwishPayment) error {
		if p.sale("Completed") != nil || (!p.Hosted && p.sale("AwaitingActivity") == nil) {
			return errors.New("no request to pay is open")
		}
		p.Aborted = p.Hosted
		p.fail("usercancelled")
		return nil
	})
}

func (p *SwishPayment) fail(why string) {
	if open := p.sale("AwaitingActivity"); open != nil {
		open.State, open.Problem, open.Operations = "Failed", problemOf(403, why), nil
	}
}

// RefundInPortal implements Provider.
func (s *Swedbank) RefundInPortal(paymentNo, amount string) error {
	return s.happen(paymentNo, func(p *SwishPayment) error {
		if toFen(amount) > p.books().Held() {
			return errors.New("more than is left to reverse")
		}
		p.Reversals = append(p.Reversals, s.transaction("Reversal", "Completed", fmt.Sprint("PORTAL", len(p.Reversals)+1), toFen(amount)))
		return nil
	})
}

// Reprice implements Provider.
func (s *Swedbank) Reprice(paymentNo, amount string) error {
	return s.happen(paymentNo, func(p *SwishPayment) error {
		p.Amount = toFen(amount)
		return nil
	})
}
