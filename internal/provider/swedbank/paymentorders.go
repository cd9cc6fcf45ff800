package swedbank

import (
	"cmp"
	"net/http"
	"slices"

	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/outbound"
	"paydesk/internal/provider"
)

// paymentOrders is /psp/paymentorders, version 3.1. The buyer pays on its hosted page.
type paymentOrders struct{ exchange }

type orderReply struct {
	PaymentOrder struct {
		ID, Status, Currency, Updated   string
		Amount, RemainingReversalAmount int64
		Paid                            struct {
			transaction
			TransactionType string
		}
	}
	Operations operations
}

func (h paymentOrders) start(o *order.Order, links provider.Links) order.Evidence {
	var body struct {
		Order struct {
			purchase
			sum
			Instruments []string `json:"restrictedToInstruments"`
		} `json:"paymentorder"`
	}
	// Cards would only be authorised, and need a capture.
	body.Order.purchase, body.Order.Amount, body.Order.Instruments = h.purchase(o, links), h.p.Amount, []string{"Swish"}
	var reply orderReply
	if err := h.do(http.MethodPost, "/psp/paymentorders", "", body, &reply); err != nil {
		return h.failed(err)
	}
	created, page := reply.PaymentOrder, reply.Operations.link("redirect-checkout", "https", "http")
	if !resource.MatchString(created.ID) || page == nil {
		return h.unknown(errUnreadable)
	}
	e := h.says(order.SaysWaiting, created.Status)
	e.Reference, e.PayURL, e.Digest = created.ID, page.String(), digest("id", created.ID)
	return e
}

func (h paymentOrders) read() (reply orderReply, err error) {
	if err := h.do(http.MethodGet, h.p.Reference, "?$expand=paid", nil, &reply); err != nil || reply.PaymentOrder.ID != h.p.Reference {
		return reply, cmp.Or(err, errUnreadable)
	}
	return reply, nil
}

var statuses = map[string]order.Signal{
	"Initialized": order.SaysWaiting, "Paid": order.SaysPaid, "Reversed": order.SaysPaid,
	"Failed": order.SaysDeclined, "Aborted": order.SaysClosed, "Cancelled": order.SaysClosed,
}

func (h paymentOrders) query() order.Evidence {
	reply, err := h.read()
	if err != nil {
		return h.unknown(err)
	}
	found, paid := reply.PaymentOrder, reply.PaymentOrder.Paid
	e := h.says(statuses[found.Status], found.Status)
	e.Digest = digest("id", found.ID, "status", found.Status, "paid.number", paid.Number.String(), "paid.transactionType", paid.TransactionType)
	amount := money.Amount{Minor: cmp.Or(paid.Amount, found.Amount), Currency: provider.Clean(found.Currency)}
	switch {
	case e.Signal == "":
		e.Signal, e.Problem = order.SaysUnknown, "the status is not one that we know"
	case e.Signal != order.SaysPaid:
	case amount.Minor <= 0 || amount.Currency == "":
		e.Signal, e.Problem = order.SaysUnknown, "the reply has no readable amount"
	case paid.TransactionType == "Authorization":
		e.Signal, e.Problem = order.SaysUnknown, "the money is only authorised, and Paydesk does not capture"
	default:
		e.Amount, e.TradeNo, e.ProviderAt = amount, cmp.Or(paid.Number.String(), h.p.TradeNo), readTime(found.Updated)
		if found.Status == "Reversed" {
			e.Refunded = amount.Minor
		} else if found.RemainingReversalAmount != amount.Minor {
			return h.withRefunds(h, e)
		}
	}
	return e
}

// operation is the id behind an operation that the payment offers now. Of its address, only the path is used.
func (h paymentOrders) operation(rel string) (string, error) {
	reply, err := h.read()
	if err != nil {
		return "", notSent{outbound.Describe(err)}
	}
	if link := reply.Operations.link(rel, "https", "http", ""); link != nil {
		return link.Path, nil
	}
	return "", problem{Type: "no-" + rel + "-operation", Status: http.StatusConflict}
}

func (h paymentOrders) abort() error {
	id, err := h.operation("abort")
	if err != nil {
		return err
	}
	return h.do(http.MethodPatch, id, "", struct {
		Order abortion `json:"paymentorder"`
	}{abort}, new(orderReply))
}

func (h paymentOrders) reverse(r *order.Refund) (e order.Evidence, err error) {
	id, err := h.operation("reversal")
	if err == nil && sentBefore(r) {
		err = h.mayTryAgain(r)
	}
	if err == nil {
		err = h.do(http.MethodPost, id, "", newReversal(r), new(orderReply))
	}
	// The reply is the payment order, which does not name the reversal.
	return h.says(order.SaysNotFound, ""), err
}

// mayTryAgain stops well short of the five failed reversals in a row that lock a payment. The list does not
// say whose a failure was, so it cannot fail the refund.
func (h paymentOrders) mayTryAgain(r *order.Refund) error {
	var reply struct {
		PostPurchaseFailedAttempts struct {
			PostPurchaseFailedAttemptList []struct{ Created string }
		}
	}
	if err := h.do(http.MethodGet, h.p.Reference+"/postpurchasefailedattempts", "", nil, &reply); err != nil && !refused(err) {
		return notSent{outbound.Describe(err)}
	}
	failures := 0
	for _, attempt := range reply.PostPurchaseFailedAttempts.PostPurchaseFailedAttemptList {
		if !readTime(attempt.Created).Before(r.CreatedAt) {
			failures++
		}
	}
	if failures >= 2 {
		return notSent{"two reversals have failed, and five would lock the payment"}
	}
	return nil
}

// reversals are those that succeeded: the list has no others.
func (h paymentOrders) reversals() ([]transaction, error) {
	var reply struct {
		FinancialTransactions *struct{ FinancialTransactionsList []transaction }
	}
	if err := h.do(http.MethodGet, h.p.Reference+"/financialtransactions", "", nil, &reply); err != nil || reply.FinancialTransactions == nil {
		return nil, cmp.Or(err, errUnreadable)
	}
	list := slices.DeleteFunc(reply.FinancialTransactions.FinancialTransactionsList, func(t transaction) bool { return t.Type != "Reversal" })
	for i := range list {
		list[i].State = completed
	}
	return list, nil
}
