package swedbank

import (
	"cmp"
	"errors"
	"net/http"

	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
)

// swishPayments is /psp/swish/payments. A payment is created first, and its sale sent only once its id is stored.
type swishPayments struct{ exchange }

type swishReply struct {
	Payment struct {
		ID, State, Currency     string
		RemainingReversalAmount int64
	}
}

// entry is how replies and lists wrap a transaction.
type entry struct{ Transaction transaction }

func (s swishPayments) start(o *order.Order, links provider.Links) order.Evidence {
	if s.p.Reference != "" {
		return s.sell()
	}
	type price struct {
		Type string `json:"type"`
		sum
	}
	var body struct {
		Payment struct {
			purchase
			Intent string  `json:"intent"`
			Prices []price `json:"prices"`
		} `json:"payment"`
	}
	body.Payment.purchase, body.Payment.Intent, body.Payment.Prices = s.purchase(o, links), "Sale", []price{{"Swish", sum{Amount: s.p.Amount}}}
	var reply swishReply
	if err := s.do(http.MethodPost, "/psp/swish/payments", "", body, &reply); err != nil {
		return s.failed(err)
	}
	if !resource.MatchString(reply.Payment.ID) {
		return s.unknown(errUnreadable)
	}
	e := s.says(order.SaysUnsent, reply.Payment.State)
	e.Reference, e.Digest = reply.Payment.ID, digest("id", reply.Payment.ID)
	return e
}

func (s swishPayments) sell() order.Evidence {
	var body struct {
		Transaction struct {
			Phone string `json:"msisdn,omitempty"`
		} `json:"transaction"`
	}
	body.Transaction.Phone = s.p.Phone
	var reply struct{ Sale entry }
	err := s.do(http.MethodPost, s.p.Reference+"/sales", "", body, &reply)
	switch {
	case err == nil && reply.Sale.Transaction.State == "AwaitingActivity":
		return s.judge("", currency, []transaction{reply.Sale.Transaction})
	case err != nil && !refused(err):
		return s.unknown(err)
	}
	// An earlier sale, whose reply was lost, may be the very reason for a refusal.
	e := s.query()
	if e.Signal != order.SaysUnsent {
		return e
	}
	if err == nil {
		return s.unknown(errUnreadable)
	}
	if s.stop(s).Signal != order.SaysClosed {
		return s.unknown(err)
	}
	return s.failed(err)
}

// sendsWithoutLoss is one create and one sale. After more, a sale whose reply was lost may be still to arrive.
const sendsWithoutLoss = 2

func (s swishPayments) query() order.Evidence {
	e, state := s.read()
	if e.Signal != order.SaysDeclined || state != "Ready" || s.p.Sends <= sendsWithoutLoss {
		return e
	}
	abortErr := s.abort()
	switch after, state := s.read(); {
	case after.Signal == order.SaysClosed:
		return e
	case after.Signal != order.SaysDeclined || state != "Ready":
		return after
	}
	return s.unknown(cmp.Or(abortErr, errors.New("the payment is not over after the abort")))
}

// read takes the payment before its sales, so that a state which is final has no sale still to come.
func (s swishPayments) read() (_ order.Evidence, state string) {
	var reply swishReply
	var list struct{ Sales *struct{ SaleList []entry } }
	err := s.do(http.MethodGet, s.p.Reference, "", nil, &reply)
	if err == nil {
		err = s.do(http.MethodGet, s.p.Reference+"/sales", "", nil, &list)
	}
	if err != nil || reply.Payment.ID != s.p.Reference || list.Sales == nil {
		return s.unknown(cmp.Or(err, errUnreadable)), ""
	}
	e := s.judge(reply.Payment.State, reply.Payment.Currency, unwrap(list.Sales.SaleList))
	if e.Signal == order.SaysPaid && reply.Payment.RemainingReversalAmount != e.Amount.Minor {
		e = s.withRefunds(s, e)
	}
	return e, reply.Payment.State
}

// judge goes by the sales. The payment's own state has no value for paid.
func (s swishPayments) judge(state, currencyCode string, sales []transaction) order.Evidence {
	e, open := s.says(order.SaysUnknown, state), false
	fields := []string{"id", s.p.Reference, "state", state}
	var waiting, declined *transaction
	for _, sale := range sales {
		fields = append(fields, "transaction", sale.String())
		switch sale.State {
		case completed:
			// Two completed sales add up to an amount that matches no order, and so to a case.
			e.Signal, e.Code, e.ProviderAt = order.SaysPaid, completed, readTime(sale.Updated)
			e.TradeNo, e.Amount = cmp.Or(e.TradeNo, sale.Number.String()), money.Amount{Minor: e.Amount.Minor + sale.Amount, Currency: provider.Clean(currencyCode)}
		case "AwaitingActivity":
			waiting = &sale
		case failed:
			declined = &sale
		default:
			open = true
		}
	}
	switch e.Digest = digest(fields...); {
	case e.Signal == order.SaysPaid && e.Amount.Minor > 0 && e.Amount.Currency != "":
	case e.Signal == order.SaysPaid:
		return s.unknown(errors.New("the reply has no readable amount"))
	case waiting != nil:
		e.Signal, e.Code, e.TradeNo = order.SaysWaiting, waiting.State, waiting.Number.String()
		if app := waiting.Operations.link("redirect-app-swish", "swish", "https", "http"); app != nil && s.p.Phone == "" {
			e.PayURL = app.String()
		}
	case open:
		e.Problem = "the outcome of a sale is not known yet"
	case state == "Aborted":
		e.Signal = order.SaysClosed
	case state == failed || (state == "Ready" && declined != nil):
		// Another sale could follow on this payment, but only from us.
		if e.Signal = order.SaysDeclined; declined != nil {
			e.Code = provider.Clean(declined.failure())
		}
	case state == "Ready" && s.p.TradeNo == "":
		e.Signal = order.SaysUnsent
	default:
		e.Problem = "the payment's state and its sales do not say how it stands"
	}
	return e
}

func (s swishPayments) abort() error {
	return s.do(http.MethodPatch, s.p.Reference, "", struct {
		Payment abortion `json:"payment"`
	}{abort}, new(swishReply))
}

func (s swishPayments) reverse(r *order.Refund) (order.Evidence, error) {
	var reply struct{ Reversal entry }
	err := s.do(http.MethodPost, s.p.Reference+"/reversals", "", newReversal(r), &reply)
	return s.judgeReversal(r, []transaction{reply.Reversal.Transaction}), err
}

func (s swishPayments) reversals() ([]transaction, error) {
	var list struct {
		Reversals *struct{ ReversalList []entry }
	}
	if err := s.do(http.MethodGet, s.p.Reference+"/reversals", "", nil, &list); err != nil || list.Reversals == nil {
		return nil, cmp.Or(err, errUnreadable)
	}
	return unwrap(list.Reversals.ReversalList), nil
}

func unwrap(entries []entry) []transaction {
	transactions := make([]transaction, len(entries))
	for i, e := range entries {
		transactions[i] = e.Transaction
	}
	return transactions
}
