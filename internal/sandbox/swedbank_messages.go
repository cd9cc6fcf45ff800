package sandbox

import "time"

type trouble struct {
	Type   string `json:"type"`
	Status int    `json:"status"`
}

func problemOf(status int, name string) *trouble {
	return &trouble{Type: "https://api.payex.com/psp/errordetail/swish/" + name, Status: status}
}

type link struct {
	Rel  string `json:"rel"`
	Href string `json:"href"`
}

type swedbankRequest struct {
	Payment, PaymentOrder purchaseRequest
	Transaction           struct {
		Msisdn, PayeeReference, Description string
		Amount                              int64
		VATAmount                           *int64
	}
}

type purchaseRequest struct {
	Operation, Intent, Currency, Description, UserAgent, Language string
	Amount                                                        int64
	Prices                                                        []struct{ Amount int64 }
	RestrictedToInstruments                                       []string
	URLs                                                          struct {
		HostURLs                            []string
		CompleteURL, CancelURL, CallbackURL string
	}
	PayeeInfo struct{ PayeeID, PayeeReference, OrderReference string }
}

// swedbankReply is every reply that is not a problem. Each sets a few of its members.
type swedbankReply struct {
	// Payment is the payment itself, or its id beside a transaction.
	Payment      any         `json:"payment,omitempty"`
	PaymentOrder paymentView `json:"paymentOrder,omitzero"`
	Operations   []link      `json:"operations,omitempty"`
	Sale         *wrapped    `json:"sale,omitempty"`
	Reversal     *wrapped    `json:"reversal,omitempty"`
	Sales        *listView   `json:"sales,omitempty"`
	Reversals    *listView   `json:"reversals,omitempty"`
	Financial    *listView   `json:"financialTransactions,omitempty"`
	Failures     *listView   `json:"postPurchaseFailedAttempts,omitempty"`
}

type paymentView struct {
	ID        string    `json:"id"`
	State     string    `json:"state,omitempty"`
	Status    string    `json:"status,omitempty"`
	Currency  string    `json:"currency"`
	Amount    int64     `json:"amount"`
	Remaining int64     `json:"remainingReversalAmount,omitempty"`
	Updated   time.Time `json:"updated,omitzero"`
	Paid      paidView  `json:"paid,omitzero"`
}

type paidView struct {
	Number int64  `json:"number"`
	Type   string `json:"transactionType"`
	Amount int64  `json:"amount"`
}

type wrapped struct {
	Transaction Transaction `json:"transaction"`
}

type listView struct {
	Sales     []wrapped     `json:"saleList,omitempty"`
	Reversals []wrapped     `json:"reversalList,omitempty"`
	Financial []Transaction `json:"financialTransactionsList,omitempty"`
	Failures  []failureView `json:"postpurchaseFailedAttemptList,omitempty"`
}

// failureView does not say which request failed.
type failureView struct {
	Created time.Time `json:"created"`
	Problem *trouble  `json:"problem"`
}
