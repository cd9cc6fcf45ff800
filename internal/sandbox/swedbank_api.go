package sandbox

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	swedbankPath   = regexp.MustCompile(`^(/psp/(?:swish/payments|paymentorders))(/[\w-]+)?/?(\w*)$`)
	payeeReference = regexp.MustCompile(`^[A-Za-z0-9]{1,30}$`)
	msisdn         = regexp.MustCompile(`^(\+\d{8,15})?$`)
)

// api answers everything under /psp. A call's method is its verb and last word, such as "POST sales" or "GET payment".
func (s *Swedbank) api(w http.ResponseWriter, r *http.Request) {
	var body swedbankRequest
	parts := swedbankPath.FindStringSubmatch(r.URL.Path)
	switch {
	case r.Header.Get("Authorization") != "Bearer "+SwedbankToken:
		w.WriteHeader(http.StatusUnauthorized)
		return
	case parts == nil, r.Method != http.MethodGet && json.NewDecoder(r.Body).Decode(&body) != nil,
		strings.Contains(r.URL.Path, "paymentorders") != strings.Contains(r.Header.Get("Content-Type"), "version=3.1"):
		writeJSON(w, problemOf(400, "inputerror"))
		return
	}
	method := r.Method + " " + cmp.Or(parts[3], "payment")
	s.mutex.Lock()
	p, paymentNo := s.payments[parts[1]+parts[2]], cmp.Or(body.Payment.PayeeInfo.OrderReference, body.PaymentOrder.PayeeInfo.OrderReference)
	if p != nil {
		paymentNo = p.OrderReference
	}
	s.mutex.Unlock()
	faults, admitted := s.admit(w, r, method, paymentNo)
	if !admitted {
		return
	}

	s.mutex.Lock()
	var answer any
	switch host := "http://" + r.Host; {
	case faults.Busy:
		answer = problemOf(502, "swisherror")
	case method == "POST payment" && parts[2] == "":
		answer = s.create(parts[1], body, host)
	case p == nil:
		answer = problemOf(404, "notfound")
	default:
		answer = s.answer(p, method, body, faults, host)
	}
	text, _ := json.Marshal(answer)
	s.mutex.Unlock()

	if _, refused := answer.(*trouble); refused {
		writeJSON(w, answer)
		return
	}
	if method == "POST reversals" {
		s.dispatch(s.callback(s.Payment(paymentNo))) // It may well overtake the reply.
	}
	if (method == "POST reversals" && faults.LoseRefundReply) || (method == "POST sales" && faults.LoseSaleReply) {
		panic(http.ErrAbortHandler)
	}
	writeJSON(w, json.RawMessage(text))
}

func writeJSON(w http.ResponseWriter, answer any) {
	w.Header().Set("Content-Type", "application/json")
	if problem, refused := answer.(*trouble); refused {
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(problem.Status)
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// create checks a request as Swedbank Pay documents it.
func (s *Swedbank) create(root string, body swedbankRequest, host string) any {
	hosted, wanted := root == "/psp/paymentorders", body.Payment
	if hosted {
		wanted = body.PaymentOrder
	} else if len(wanted.Prices) == 1 && wanted.Intent == "Sale" {
		wanted.Amount, wanted.RestrictedToInstruments = wanted.Prices[0].Amount, []string{"Swish"}
	}
	urls, payee := wanted.URLs, wanted.PayeeInfo
	if wanted.Operation != "Purchase" || wanted.Currency != "SEK" || wanted.Amount <= 0 || utf8.RuneCountInString(wanted.Description) > 40 ||
		slices.Contains([]string{wanted.Description, wanted.UserAgent, wanted.Language, urls.CompleteURL, urls.CancelURL, urls.CallbackURL}, "") ||
		len(urls.HostURLs) == 0 || !slices.Equal(wanted.RestrictedToInstruments, []string{"Swish"}) ||
		payee.PayeeID != PayeeID || !payeeReference.MatchString(payee.PayeeReference) || s.references[payee.PayeeReference] {
		return problemOf(400, "inputerror")
	}
	p := &SwishPayment{
		ID: root + "/" + strings.ToLower(rand.Text()), OrderReference: payee.OrderReference, PayeeReference: payee.PayeeReference, Hosted: hosted,
		Amount: wanted.Amount, Description: wanted.Description, CallbackURL: urls.CallbackURL, CompleteURL: urls.CompleteURL,
	}
	s.keep(p)
	return p.resource(host)
}

func (s *Swedbank) answer(p *SwishPayment, method string, body swedbankRequest, faults Faults, host string) any {
	wrap := func(list []Transaction) (all []wrapped) {
		for _, t := range list {
			all = append(all, wrapped{t})
		}
		return all
	}
	inState := func(state string) []Transaction {
		return slices.DeleteFunc(slices.Concat(p.Sales, p.Reversals), func(t Transaction) bool { return t.State != state })
	}
	switch {
	case method == "GET payment":
		return p.resource(host)
	case method == "GET sales" && !p.Hosted:
		return swedbankReply{Payment: p.ID, Sales: &listView{Sales: wrap(p.Sales)}}
	case method == "GET reversals" && !p.Hosted:
		return swedbankReply{Payment: p.ID, Reversals: &listView{Reversals: wrap(p.Reversals)}}
	case method == "GET financialtransactions" && p.Hosted:
		return swedbankReply{Financial: &listView{Financial: inState("Completed")}}
	case method == "GET postpurchasefailedattempts" && p.Hosted:
		var attempts []failureView
		for _, t := range inState("Failed") {
			attempts = append(attempts, failureView{t.Updated, t.Problem})
		}
		return swedbankReply{Failures: &listView{Failures: attempts}}
	}
	defer s.keep(p)
	switch {
	case method == "POST sales" && !p.Hosted:
		return s.sell(p, body.Transaction.Msisdn, host)
	case method == "POST reversals":
		return s.reverse(p, body, faults.ShortOfFunds, host)
	case method != "PATCH payment" || cmp.Or(body.Payment.Operation, body.PaymentOrder.Operation) != "Abort":
		return problemOf(404, "notfound")
	case p.sale("Completed") != nil || p.Aborted:
		return problemOf(403, "forbidden")
	}
	p.Aborted = true
	p.fail("swishdeclined")
	return p.resource(host)
}

func (s *Swedbank) sell(p *SwishPayment, phone, host string) any {
	switch {
	case !msisdn.MatchString(phone) || phone == NoSwish:
		return problemOf(400, "inputerror")
	case p.Aborted || p.sale("Completed") != nil:
		return problemOf(403, "forbidden")
	case p.sale("AwaitingActivity") != nil:
		return problemOf(403, "swishalreadyinuse")
	}
	sale := s.transaction("Sale", "AwaitingActivity", p.PayeeReference, p.Amount)
	if p.Phone = phone; phone == "" {
		// The real one is a swish:// link.
		sale.Operations = []link{{"redirect-app-swish", host + "/swish/" + p.OrderReference}}
	}
	p.Sales = append(p.Sales, sale)
	return swedbankReply{Payment: p.ID, Sale: &wrapped{sale}}
}

func (s *Swedbank) reverse(p *SwishPayment, body swedbankRequest, shortOfFunds bool, host string) any {
	wanted := body.Transaction
	switch {
	case wanted.VATAmount == nil || wanted.Description == "" || wanted.Amount <= 0 ||
		!payeeReference.MatchString(wanted.PayeeReference) || s.references[wanted.PayeeReference]:
		return problemOf(400, "inputerror")
	case wanted.Amount > p.books().Held():
		return problemOf(403, "forbidden")
	}
	reversal := s.transaction("Reversal", "Completed", wanted.PayeeReference, wanted.Amount)
	if shortOfFunds {
		reversal.State, reversal.Problem = "Failed", problemOf(403, "swishdeclined")
	}
	switch p.Reversals = append(p.Reversals, reversal); {
	case shortOfFunds && p.Hosted:
		return reversal.Problem
	case p.Hosted:
		return p.resource(host)
	}
	return swedbankReply{Payment: p.ID, Reversal: &wrapped{reversal}}
}

// resource is the payment as a GET gives it.
func (p *SwishPayment) resource(host string) (reply swedbankReply) {
	books, paid := p.books(), p.sale("Completed")
	view := paymentView{ID: p.ID, Currency: "SEK", Amount: books.Paid, Remaining: books.Held()}
	if !p.Hosted {
		if view.State = "Ready"; p.Aborted {
			view.State = "Aborted"
		}
		return swedbankReply{Payment: view}
	}
	switch view.Amount = p.Amount; {
	case paid != nil:
		view.Status, view.Updated, view.Paid = "Reversed", paid.Updated, paidView{paid.Number, "Sale", paid.Amount}
		if books.Held() > 0 {
			view.Status, reply.Operations = "Paid", []link{{"reversal", host + p.ID + "/reversals"}}
		}
	case p.Aborted:
		view.Status = "Aborted"
	default:
		view.Status, reply.Operations = "Initialized", []link{{"abort", host + p.ID}, {"redirect-checkout", host + "/swish/" + p.OrderReference}}
	}
	reply.PaymentOrder = view
	return reply
}
