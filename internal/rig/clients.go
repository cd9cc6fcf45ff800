package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path"
	"strings"

	"paydesk/internal/outbound"
)

var client = outbound.NewClient(0)

// Reply is a whole HTTP reply.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends a request, and follows no redirect. Headers come in pairs of name and value.
func Do(ctx context.Context, jar http.CookieJar, method, address, body string, headers ...string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	browser := *client
	browser.Jar = jar
	reply, err := browser.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	return Reply{Status: reply.StatusCode, Header: reply.Header, Body: string(text)}, err
}

// API calls the merchant API.
func (r *Rig) API(ctx context.Context, method, path, body string) (Reply, error) {
	reply, err := Do(ctx, nil, method, r.URL+"/api/v1"+path, body, "Authorization", "Bearer "+r.APIKey)
	if err == nil && r.Inspect != nil {
		r.Inspect(method, "/api/v1"+path, body, reply)
	}
	return reply, err
}

// Call is API for a call that must succeed. It decodes the reply if into is not nil.
func (r *Rig) Call(ctx context.Context, method, path, body string, into any) error {
	reply, err := r.API(ctx, method, path, body)
	switch {
	case err != nil:
		return err
	case reply.Status >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s", method, path, reply.Body)
	case into == nil:
		return nil
	}
	return json.Unmarshal([]byte(reply.Body), into)
}

// Order is an order as the API gives it.
type Order struct {
	No          string `json:"order_no"`
	Name        string `json:"name"`
	State       string `json:"state"`
	Reason      string `json:"reason"`
	Amount      int64  `json:"amount"`
	Refunded    int64  `json:"amount_refunded"`
	Replaces    string `json:"replaces"`
	CheckoutURL string `json:"checkout_url"`
	Payments    []Payment
	Deliveries  []struct{ Kind, State string }
}

// Payment is a payment as the API gives it.
type Payment struct {
	No     string `json:"payment_no"`
	State  string `json:"state"`
	Method string `json:"method"`
	PayURL string `json:"pay_url"`
}

// Checkout starts a payment with the given body, and takes it to where the buyer could pay: it opens
// the cashier's link, or has the workers start it.
func (r *Rig) Checkout(ctx context.Context, orderNo, body string) (p Payment, err error) {
	if err := r.Call(ctx, http.MethodPost, "/orders/"+orderNo+"/payments", body, &p); err != nil {
		return p, err
	}
	if p.State == "queued" {
		return p, r.Jobs.Drain(ctx)
	}
	cashier, err := Do(ctx, nil, http.MethodGet, p.PayURL, "")
	if err == nil && cashier.Status != http.StatusOK {
		err = fmt.Errorf("the cashier refused the link: %s", cashier.Body)
	}
	return p, err
}

// Person is a logged-in browser.
type Person struct {
	Email string
	URL   string
	Jar   http.CookieJar
}

// LogIn logs in through the form.
func (r *Rig) LogIn(ctx context.Context, email, password string) (Person, error) {
	jar, _ := cookiejar.New(nil)
	p := Person{Email: email, URL: r.URL, Jar: jar}
	reply, err := p.Post(ctx, "/login", "email", email, "password", password)
	if err == nil && reply.Status != http.StatusSeeOther {
		err = fmt.Errorf("log in as %s: status %d", email, reply.Status)
	}
	return p, err
}

// Get opens a page.
func (p Person) Get(ctx context.Context, path string) (Reply, error) {
	return Do(ctx, p.Jar, http.MethodGet, p.URL+path, "")
}

// Post sends a form. Fields come in pairs of name and value.
func (p Person) Post(ctx context.Context, path string, fields ...string) (Reply, error) {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return Do(ctx, p.Jar, http.MethodPost, p.URL+path, form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

// Act submits an action's form, and gives the path of the request that it made.
func (p Person) Act(ctx context.Context, orderNo, name string, fields ...string) (string, error) {
	reply, err := p.Post(ctx, "/orders/"+orderNo+"/actions/"+name, fields...)
	_, id, ok := strings.Cut(reply.Header.Get("Location"), "request=")
	if err == nil && !ok {
		err = fmt.Errorf("%s on %s: status %d", name, orderNo, reply.Status)
	}
	return "/approvals/" + id, err
}

// Subscription is a subscription as the API gives it.
type Subscription struct {
	No      string `json:"subscription_no"`
	State   string `json:"state"`
	SignURL string `json:"sign_url"`
	Ending  bool   `json:"cancel_at_period_end"`
	Amount  int64  `json:"amount"`
}

// ID is the sandbox's name for one that has not been signed yet.
func (s Subscription) ID() string { return path.Base(s.SignURL) }

// Subscribe signs a user up, as far as the link.
func (r *Rig) Subscribe(ctx context.Context, user, sku string) (s Subscription, err error) {
	err = r.Call(ctx, http.MethodPost, "/subscriptions", fmt.Sprintf(`{"user_id":%q,"sku":%q}`, user, sku), &s)
	return s, err
}

// AgentPays asks for a bill and has an agent pay it. request holds the JSON members that name what is wanted.
// It gives the body that hands the proof over.
func (r *Rig) AgentPays(ctx context.Context, request string) (orderNo, redeem string, err error) {
	var bill struct {
		Header string `json:"payment_needed"`
		Order  Order
	}
	if err := r.Call(ctx, http.MethodPost, "/agent/bills", "{"+request+"}", &bill); err != nil {
		return "", "", err
	}
	proof, _, err := r.Alipay.PayBill(bill.Header)
	return bill.Order.No, fmt.Sprintf(`{%s,"payment_proof":%q}`, request, proof), err
}
