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
		r.Fresh, err = fulfillment.Collect(tx, r.Order, n.RequestID, actor)
		r.Header = biller.Validation(r.Order.Payment(r.Order.PaidBy))
		return err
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
	// From here on, a caller that hangs up must not lose the answer.
	ctx = context.WithoutCancel(ctx)
	kept, err := s.keep(ctx, actor, r, proof)
	if err != nil {
		// A call with the same proof may have overtaken this one.
		if o, again := s.paidBy(ctx, biller, proof); o != nil || again != nil {
			return o, again
		}
		return nil, err
	}
	e, askedAt := order.Evidence{Signal: order.SaysUnknown, Provider: biller.Name()}, s.DB.Now()
	if held := s.Gate.Call(ctx, biller.Name(), proof.TradeNo, func() bool {
		e = biller.Verify(ctx, proof.Secret, kept.again)
		return e.Reached
	}); held != nil {
		e.Problem = held.Error()
	}
	e.Source, e.Actor, e.AskedAt, e.Proof = order.FromProof, actor, askedAt, proof.Secret
	if e.Signal == order.SaysPaid {
		o, err = s.record(ctx, biller, e)
	} else if o, err = s.paidBy(ctx, biller, proof); o == nil && err == nil {
		err = refusalFor(e)
	}
	if e.PaymentNo == kept.paymentNo || (e.Signal != order.SaysPaid && o != nil) {
		return o, err
	}
	// The proof has not paid the bill that keeps it. It may be of an older one, so not even "closed" ends this one.
	if e.Signal != order.SaysUnknown && (e.Signal != order.SaysClosed || !kept.alone) {
		e = order.Evidence{Signal: order.SaysNotFound, Source: e.Source, Actor: actor, AskedAt: askedAt, Provider: e.Provider, Account: e.Account, Proof: e.Proof, Code: e.Code, Digest: e.Digest}
	}
	e.PaymentNo = kept.paymentNo
	return o, cmp.Or(s.DB.InTx(ctx, func(tx *postgres.Tx) error {
		_, _, err := s.Transitions.Weigh(ctx, tx, e)
		return err
	}), err)
}

// keeper is the payment that stands for a proof until the provider has named its bill.
type keeper struct {
	paymentNo string
	// again is set if it held the proof already, and alone if the request has no other unpaid bill.
	again, alone bool
}

// keep stores a proof on the request's newest bill before the call that may use it up, so that the timers take over
// if the answer is lost. A request has one such proof at a time, until that one has become a case.
func (s *Service) keep(ctx context.Context, actor string, r Request, proof provider.Proof) (k keeper, err error) {
	err = s.DB.InTx(ctx, func(tx *postgres.Tx) error {
		bills, err := lockUnserved(ctx, tx, r)
		if bills = slices.DeleteFunc(bills, func(o *order.Order) bool { return o.Received().Minor > 0 && !o.Uncollected() }); err != nil || len(bills) == 0 {
			return cmp.Or(err, error(fault.New(fault.Conflict, "proof_mismatch")))
		}
		k = keeper{paymentNo: bills[0].Payments[0].No, alone: len(bills) == 1}
		for _, o := range bills {
			switch p := o.Unverified(); {
			case p == nil:
			case p.Proof == proof.Secret:
				k.paymentNo, k.again = p.No, true
				return nil
			case p.Unknowns < order.OverdueAfter:
				return errUnknown
			}
		}
		_, _, err = s.Transitions.Weigh(ctx, tx, order.Evidence{Signal: order.Present, Source: order.FromMerchant, Actor: actor, PaymentNo: k.paymentNo, Proof: proof.Secret})
		return err
	})
	return k, err
}

var errUnknown = fault.New(fault.Unavailable, "proof_unknown")

func refusalFor(e order.Evidence) error {
	switch e.Signal {
	case order.SaysNotFound, order.SaysClosed:
		return fault.New(fault.Unpaid, "not_paid", e.Code)
	case order.SaysDeclined:
		return fault.Field("payment_proof", "proof_refused", e.Code)
	}
	return errUnknown
}

// record books a verified payment on the bill that it names, whichever request it was shown for.
func (s *Service) record(ctx context.Context, biller provider.Biller, e order.Evidence) (o *order.Order, err error) {
	err = s.DB.InTx(ctx, func(tx *postgres.Tx) error {
		cases.LockTrade(tx, e.TradeNo)
		known, err := orderdb.PaymentOfTrade(ctx, tx, e.Provider, e.TradeNo)
		if err != nil || cmp.Or(known, e.PaymentNo) != e.PaymentNo {
			return err
		}
		if chain, err := orderdb.LockByPayment(ctx, tx, e.PaymentNo); err == nil {
			p := chain.Order.Payment(e.PaymentNo)
			e.Reference = cmp.Or(p.Reference, e.Reference)
			// The bill may keep a proof of another trade, whose case must not end with it.
			if other := biller.TradeOf(p.Proof); other != "" && other != e.TradeNo {
				cases.OpenAlone(tx, order.Case{Kind: order.CaseUnmatched, UserID: chain.Order.UserID, Provider: p.Provider, Account: p.Account, TradeNo: other, PaymentNo: other, Amount: chain.Order.Amount})
			}
		}
		o, _, err = s.Transitions.Weigh(ctx, tx, e)
		return err
	})
	if err == nil && (o == nil || (o.State != order.Paid && o.Case(order.CaseMismatch) != nil)) {
		err = fault.New(fault.Conflict, "proof_mismatch")
	}
	return o, err
}
