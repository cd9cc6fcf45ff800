package agentpay

import (
	"cmp"
	"context"
	"slices"

	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/fulfillment"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
)

// NewProof hands over an agent's Payment-Proof header.
type NewProof struct {
	Request
	Header string `json:"payment_proof"`
	// RequestID makes the call safe to repeat. Without it, a proof that was accepted is refused from then on.
	RequestID string `json:"request_id"`
}

// Redeem verifies a proof, records its payment, and clears the merchant to serve the resource, once.
// With no definite answer the fault is Unavailable, and the timers go on asking.
func (s *Service) Redeem(ctx context.Context, actor string, n NewProof) (r Receipt, err error) {
	biller, err := s.biller(n.Request)
	if err := cmp.Or(err, fault.OptionalLine("request_id", n.RequestID, 200)); err != nil {
		return r, err
	}
	proof, err := biller.ReadProof(n.Header)
	if err != nil {
		return r, err
	}
	o, err := s.paidBy(ctx, biller, proof)
	if o == nil && err == nil {
		o, err = s.verify(ctx, biller, actor, n.Request, proof)
	}
	if err != nil {
		return r, err
	}
	err = s.DB.InTx(ctx, func(tx *postgres.Tx) error {
		chain, err := orderdb.Lock(ctx, tx, o.ID)
		switch r.Order = chain.Order; {
		case err != nil:
			return err
		case r.Order.RequestHash != n.binding():
			return fault.New(fault.Conflict, "proof_mismatch")
		case r.Order.State != order.Paid || r.Order.Payment(r.Order.PaidBy).TradeNo != proof.TradeNo:
			return fault.New(fault.Conflict, "payment_unsettled", o.No)
		}
		var jobs []queue.Job
		jobs, r.Fresh, err = fulfillment.Collect(tx, r.Order, n.RequestID, actor)
		r.Header = biller.Validation(r.Order.Payment(r.Order.PaidBy))
		return cmp.Or(err, s.Outbox.Add(ctx, tx, jobs...))
	})
	return r, err
}

// paidBy finds the order that this very proof was verified for, or gives nil. The provider may not verify it twice.
func (s *Service) paidBy(ctx context.Context, biller provider.Biller, proof provider.Proof) (*order.Order, error) {
	paymentNo, err := orderdb.PaymentOfTrade(ctx, s.DB, biller.Name(), proof.TradeNo)
	if paymentNo == "" || err != nil {
		return nil, err
	}
	o, err := orderdb.ByPayment(ctx, s.DB, paymentNo)
	switch {
	case err != nil:
		return nil, err
	case o.Payment(paymentNo).Reference == proof.Hash:
		return o, nil
	case o.Uncollected():
		return nil, nil
	}
	return nil, fault.New(fault.Conflict, "proof_used", o.No)
}

// verify asks the provider, and gives the order that the proof has paid for.
func (s *Service) verify(ctx context.Context, biller provider.Biller, actor string, r Request, proof provider.Proof) (o *order.Order, err error) {
	bills, err := unserved(ctx, s.DB, r)
	if err != nil {
		return nil, err
	}
	// Only a good proof names its bill. Any other answer is put to the bill that holds this proof, or else the newest.
	bills = slices.DeleteFunc(bills, func(o *order.Order) bool { return o.Received().Minor > 0 })
	holder := slices.IndexFunc(bills, func(o *order.Order) bool { return o.Payments[0].Proof == proof.Secret })
	e, askedAt := order.Evidence{Signal: order.SaysUnknown, Provider: biller.Name()}, s.DB.Now()
	// A caller that hangs up must not lose the answer.
	ctx = context.WithoutCancel(ctx)
	if held := s.Gate.Call(ctx, biller.Name(), proof.TradeNo, func() bool {
		e = biller.Verify(ctx, proof.Secret, holder >= 0)
		return e.Reached
	}); held != nil {
		e.Problem = held.Error()
	}
	e.Source, e.Actor, e.AskedAt, e.Proof = order.FromProof, actor, askedAt, proof.Secret
	if e.Signal == order.SaysPaid {
		return s.record(ctx, e)
	}
	// A call with the same proof may have overtaken this one, and used it up.
	if o, err = s.paidBy(ctx, biller, proof); o != nil || err != nil {
		return o, err
	}
	refusal := refusalFor(e)
	if len(bills) == 0 {
		return nil, refusal
	}
	switch e.PaymentNo = bills[max(0, holder)].Payments[0].No; e.Signal {
	case order.SaysUnknown:
		e.Signal = order.Present
	case order.SaysDeclined:
		e.Signal = order.SaysNotFound
	}
	return nil, cmp.Or(s.DB.InTx(ctx, func(tx *postgres.Tx) error {
		_, _, err := s.Transitions.Weigh(ctx, tx, e)
		return err
	}), refusal)
}

func refusalFor(e order.Evidence) error {
	switch e.Signal {
	case order.SaysNotFound, order.SaysClosed:
		return fault.New(fault.Unpaid, "not_paid", e.Code)
	case order.SaysDeclined:
		return fault.Field("payment_proof", "proof_refused", e.Code)
	}
	return fault.New(fault.Unavailable, "proof_unknown")
}

// record books a verified payment on the bill that it names, whichever request it was shown for.
func (s *Service) record(ctx context.Context, e order.Evidence) (o *order.Order, err error) {
	err = s.DB.InTx(ctx, func(tx *postgres.Tx) error {
		cases.LockTrade(tx, e.TradeNo)
		known, err := orderdb.PaymentOfTrade(ctx, tx, e.Provider, e.TradeNo)
		if err != nil || cmp.Or(known, e.PaymentNo) != e.PaymentNo {
			return err
		}
		if chain, err := orderdb.LockByPayment(ctx, tx, e.PaymentNo); err == nil {
			e.Reference = cmp.Or(chain.Order.Payment(e.PaymentNo).Reference, e.Reference)
		}
		o, _, err = s.Transitions.Weigh(ctx, tx, e)
		return err
	})
	if err == nil && (o == nil || (o.State != order.Paid && o.Case(order.CaseMismatch) != nil)) {
		err = fault.New(fault.Conflict, "proof_mismatch")
	}
	return o, err
}
