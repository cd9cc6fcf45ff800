package transition

import (
	"cmp"
	"context"

	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

// Each function here carries out an approved request. Those that take a transaction need the chain locked.

var errMovedOn = fault.New(fault.Conflict, "result.not_in_review")

func (s *Service) command(tx *postgres.Tx, chain order.Chain, e order.Evidence) error {
	if e.Source = order.FromStaff; s.apply(tx, chain, e) == order.Refused {
		return errMovedOn
	}
	return nil
}

func resolveReview(tx *postgres.Tx, o *order.Order) {
	for _, kind := range []order.CaseKind{order.CaseMismatch, order.CaseOverdue, order.CaseRefundFailed} {
		cases.Resolve(tx, o, kind, order.BySettling)
	}
}

// ErrNoAnswer is the Unavailable fault for a provider that gave no definite answer.
var ErrNoAnswer = fault.New(fault.Unavailable, "outcome_unknown")

// Confirm asks the provider whether a payment is paid. Without a definite answer the fault is Unavailable.
func (s *Service) Confirm(ctx context.Context, o *order.Order, paymentNo, actor string) (paid bool, err error) {
	_, answer, err := s.ask(ctx, o, *o.Payment(paymentNo), order.FromQuery, asker{actor: actor, settling: true})
	if answer == order.SaysUnknown {
		return false, ErrNoAnswer
	}
	return answer == order.SaysPaid, err
}

// ClearOfMoney is Clear for an order in review. It gives a Conflict fault if the provider says that any payment is paid.
func (s *Service) ClearOfMoney(ctx context.Context, o *order.Order, actor string) (Clearance, error) {
	for _, p := range o.Payments {
		if p.State != order.PaymentSucceeded && !p.Live() {
			continue
		}
		if paid, err := s.Confirm(ctx, o, p.No, actor); paid || err != nil {
			return Clearance{}, cmp.Or(err, error(fault.New(fault.Conflict, "result.provider_says_paid")))
		}
	}
	o, err := orderdb.ByID(ctx, s.db, o.ID)
	if err != nil {
		return Clearance{}, err
	}
	return s.Clear(ctx, o, actor)
}

// Release makes an order in review paid by one of its payments, and delivers it.
func (s *Service) Release(tx *postgres.Tx, chain order.Chain, paymentNo, actor string) error {
	err := s.command(tx, chain, order.Evidence{Signal: order.Release, Actor: actor, PaymentNo: paymentNo})
	o := chain.Order
	if resolveReview(tx, o); o.Extra() > 0 {
		cases.Open(tx, o, order.Case{Kind: order.CasePaidTwice, Amount: o.Sum(o.Extra())}, "")
	}
	return err
}

// ConfirmUnpaid closes an order for which a fresh query found no money.
func (s *Service) ConfirmUnpaid(tx *postgres.Tx, chain order.Chain, c Clearance, actor string) error {
	o := chain.Order
	defer resolveReview(tx, o)
	if o.State != order.Review {
		return s.Cancel(tx, chain, c, order.FromStaff, actor)
	}
	for _, p := range o.RefundablePayments() {
		if err := s.command(tx, chain, order.Evidence{Signal: order.Disown, Actor: actor, PaymentNo: p.No}); err != nil {
			return err
		}
	}
	if o.State != order.Review {
		return nil
	}
	return s.WriteOff(tx, chain, actor)
}

// WriteOff closes an order in review, with nothing delivered or refunded.
func (s *Service) WriteOff(tx *postgres.Tx, chain order.Chain, actor string) error {
	return s.command(tx, chain, order.Evidence{Signal: order.WriteOff, Actor: actor})
}

// FindRefund asks the provider about a refund, and sends nothing.
func (s *Service) FindRefund(ctx context.Context, o *order.Order, r *order.Refund, actor string) (order.Evidence, error) {
	_, e, err := s.askOfRefund(ctx, o, r, order.FromRefundQuery, asker{actor: actor})
	return e, err
}

// GiveUpRefund fails a refund that FindRefund did not find. If it was sent again meanwhile, the fault is Unavailable.
func (s *Service) GiveUpRefund(tx *postgres.Tx, chain order.Chain, notFound order.Evidence) error {
	notFound.Signal, notFound.Digest = order.GiveUp, ""
	if err := s.command(tx, chain, notFound); !fault.Is(err, fault.Conflict) {
		return err
	}
	return ErrNoAnswer
}

// FindStray asks the provider about the trade behind an unmatched notice.
func (s *Service) FindStray(ctx context.Context, c *order.Case, actor string) order.Evidence {
	return s.call(ctx, &order.Order{}, strayPayment(c), nil, order.FromQuery, asker{actor: actor})
}

// Reaches reports whether the trade behind a case belongs to a merchant account that is set up.
func (s *Service) Reaches(c *order.Case) bool { return s.boundProvider(strayPayment(c)) != nil }

func strayPayment(c *order.Case) *order.Payment {
	return &order.Payment{No: c.PaymentNo, Method: order.Method{Provider: c.Provider}, Account: c.Account}
}

// Attach makes a stray trade a payment of the order, and weighs what FindStray said of it like any other answer.
func (s *Service) Attach(tx *postgres.Tx, chain order.Chain, c *order.Case, paid order.Evidence) error {
	o, p := chain.Order, strayPayment(c)
	// It enters as a payment that is over, so that it cannot clash with a live one.
	p.State, p.Amount, p.CreatedAt, p.ExpiresAt = order.PaymentClosed, o.Minor, tx.Now, tx.Now
	p.Notices = 1
	insertPayment(tx, o, *p)
	orderdb.Append(tx, o.ID, order.Event{
		Kind: order.PaymentAttached, Source: order.FromStaff, Actor: paid.Actor, PaymentNo: p.No, CaseID: c.ID,
		Detail: order.Detail{Provider: p.Provider, Money: paid.Amount},
	})
	cases.Close(tx, nil, *c, order.Attached, paid.Actor, "")
	if s.apply(tx, chain, paid) == order.Refused {
		return errMovedOn
	}
	if c.Refunded > 0 {
		paid.Signal, paid.Refunded, paid.Digest = order.SaysRefunded, c.Refunded, ""
		s.apply(tx, chain, paid)
	}
	return nil
}
