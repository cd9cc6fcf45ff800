package scenario

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

func (w *world) buyer(orderNo string) person {
	return person{rig.Person{URL: w.get(orderNo).CheckoutURL}, w}
}

// landsOn checks where the waiting page leads, and what that page says.
func (p person) landsOn(page string, texts ...string) (body string) {
	p.w.t.Helper()
	reply := p.get("/status")
	equal(p.w, "status of the waiting page", reply.Status, http.StatusSeeOther)
	equal(p.w, "it leads to", p.w.URL+reply.Header.Get("Location"), p.URL+page)
	p.sees(page, texts...)
	return p.get(page).Body
}

// status is the JSON form of the page, in a line.
func (p person) status() string {
	reply := p.get("/status.json")
	p.w.fitsSchema("BuyerStatus", reply.Body)
	var s struct {
		Status    string
		Delivered bool
		PollAfter int  `json:"poll_after"`
		CanRetry  bool `json:"can_retry"`
	}
	p.w.ok(json.Unmarshal([]byte(reply.Body), &s))
	return fmt.Sprintf("%s delivered=%v poll=%d retry=%v", s.Status, s.Delivered, s.PollAfter, s.CanRetry)
}

func TestBuyerPaysOnce(t *testing.T) {
	w := newWorld(t)
	no := w.order("u1", "credits", `"return_url":"https://shop.example/done"`)
	buyer := w.buyer(no)
	buyer.landsOn("", "CNY 68.00", "Huabei, 6 instalments", "about CNY 11.33 each")
	equal(w, "before paying", buyer.status(), "unpaid delivered=false poll=0 retry=false")
	cashier := buyer.post("", "method", "alipay wap 6").Header.Get("Location")
	equal(w, "a second click", buyer.post("", "method", "alipay page 0").Header.Get("Location"), cashier)
	equal(w, "continuing", buyer.get("/status?continue=1").Header.Get("Location"), cashier)
	equal(w, "going back to checkout", w.URL+buyer.get("").Header.Get("Location"), buyer.URL+"/status")
	w.holds(words(must(rig.Do(w.ctx, nil, http.MethodGet, cashier, "")).Body), "¥68.00", "× 6")

	buyer.get("/return?trade_status=TRADE_SUCCESS")
	buyer.sees("/status", no, "do not pay again", "Check now", "Continue the same payment", "Back to the shop")
	for _, page := range []string{"/success", "/failed", "/expired"} {
		equal(w, page+" too soon", buyer.get(page).Status, http.StatusSeeOther)
	}
	w.ok(w.Alipay.Pay(w.get(no).Payments[0].No))
	equal(w, "once paid", buyer.status(), "success delivered=false poll=3 retry=false")
	w.pass(0)
	w.holds(buyer.landsOn("/success", "Payment received", "1,000 credits Delivered"), `href="https://shop.example/done" rel="noreferrer"`)
	equal(w, "once delivered", buyer.status(), "success delivered=true poll=0 retry=false")
	equal(w, "a stale form", w.URL+buyer.post("", "method", "alipay page 0").Header.Get("Location"), buyer.URL+"/status")
	equal(w, "a stale link", w.URL+buyer.get("/status?continue=1").Header.Get("Location"), buyer.URL+"/success")
	w.is(no, "paid succeeded credits:delivered")

	for _, path := range []string{"x", "x/status", "/nothing"} {
		reply := buyer.get(path)
		equal(w, path, reply.Status, http.StatusNotFound)
		w.holds(reply.Body, "This payment link is not valid")
	}
	w.fitsSchema("Problem", buyer.get("x/status.json").Body)
}

func TestWaitingPageSlowsDownAndCallsNobody(t *testing.T) {
	w := newWorld(t)
	no, _ := w.paying("u1", "credits")
	buyer, start := w.buyer(no), w.Clock.Now()
	for _, c := range []struct {
		after   time.Duration
		refresh string
	}{{0, "3"}, {27 * time.Second, "3"}, {31 * time.Second, "10"}, {117 * time.Second, "10"}, {121 * time.Second, "30"}} {
		w.Clock.Set(start.Add(c.after))
		reply := buyer.get("/status")
		header := reply.Header
		equal(w, fmt.Sprint("headers after ", c.after), fmt.Sprint(header.Get("Refresh"), " ", header.Get("Cache-Control"), " ", header.Get("Referrer-Policy")), c.refresh+" no-store no-referrer")
		w.holds(reply.Body, `<meta http-equiv="refresh" content="`+c.refresh+`">`)
		equal(w, "help", strings.Contains(reply.Body, "Taking longer"), c.refresh == "30")
		equal(w, "script", strings.Contains(reply.Body, "<script"), false)
	}
	equal(w, "queries", w.Alipay.Calls(query), 0)
	accept := must(rig.Do(w.ctx, nil, http.MethodGet, buyer.URL+"/status", "", "Accept", "application/json"))
	equal(w, "JSON by Accept", accept.Body+accept.Header.Get("Access-Control-Allow-Origin"), buyer.get("/status.json").Body+"*")
}

func TestReloadingDoesNotMultiplyQueries(t *testing.T) {
	w := newWorld(t)
	no, _ := w.paying("u1", "credits", `"expires_in":86400`)
	buyer := w.buyer(no)
	w.pass(time.Hour)
	hammer := func(path string) int {
		before := w.Alipay.Calls(query)
		for range 3 {
			together(times(8, func() { buyer.get(path) })...)
			w.pass(0)
		}
		return w.Alipay.Calls(query) - before
	}
	equal(w, "the waiting page", hammer("/status"), 0)
	equal(w, "coming back", hammer("/return"), 1)
	equal(w, "checking at once", hammer("/check"), 0)
	w.pass(31 * time.Second)
	equal(w, "checking later", hammer("/check"), 1)
	w.is(no, "paying processing")
}

func TestNewTryOnlyOnceTheOldPaymentIsOver(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits", `"expires_in":120`)
	buyer := w.buyer(no)
	w.ok(w.Alipay.Abandon(payment))
	buyer.landsOn("/failed", "You were not charged", "Try again")
	equal(w, "after a failure", buyer.status(), "failed delivered=false poll=0 retry=true")
	payment = w.checkout(no)

	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.pass(10 * time.Minute)
	buyer.sees("/status", "The time to pay is over", "do not pay again")
	equal(w, "while it is unknown", buyer.status(), "waiting delivered=false poll=30 retry=false")
	equal(w, "the link, after expiry", buyer.get("/status?continue=1").Status, http.StatusOK)
	buyer.post("/again")
	equal(w, "orders", w.text("SELECT count(*) FROM orders"), "1")

	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(time.Hour)
	buyer.landsOn("/expired", "Try again with a new order")
	together(times(4, func() { buyer.post("/again") })...)
	equal(w, "orders", w.text("SELECT count(*) FROM orders"), "2")
	fresh := person{rig.Person{URL: w.URL + buyer.post("/again").Header.Get("Location")}, w}
	fresh.sees("", "Pay CNY 68.00")

	// The old payment gets through after all.
	w.ok(w.Alipay.PayLate(payment))
	fresh.sees("", "An earlier payment for this purchase is still being checked")
	w.pass(0)
	buyer.landsOn("/success", "Payment received")
	fresh.landsOn("/expired", "This purchase is already paid")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestCancelledOrderOffersNoNewTry(t *testing.T) {
	w := newWorld(t)
	no, _ := w.paying("u1", "credits")
	w.api(http.MethodPost, "/orders/"+no+"/close", "")
	buyer := w.buyer(no)
	equal(w, "a button", strings.Contains(buyer.landsOn("/expired", "This order was cancelled"), `id="again"`), false)
	buyer.post("/again")
	equal(w, "orders", w.text("SELECT count(*) FROM orders"), "1")
}

func TestBuyerPaysBySwish(t *testing.T) {
	w := newWorld(t)
	no := w.order("u1", "kronor")
	buyer := w.buyer(no)
	equal(w, "Alipay is offered", strings.Contains(buyer.landsOn("", "SEK 68.00", "Swish", "Mobile number"), "Alipay"), false)
	for phone, problem := range map[string]string{"": "This is required", "12<3": "Use a Swedish mobile number"} {
		reply := buyer.post("", "method", "swedbank swish 0", "phone", phone)
		equal(w, "status", reply.Status, http.StatusBadRequest)
		w.holds(reply.Body, problem, `value="`+strings.ReplaceAll(phone, "<", "&lt;")+`"`)
	}
	equal(w, "to the waiting page", w.URL+buyer.post("", "method", "swedbank swish 0", "phone", "070 000 00 00").Header.Get("Location"), buyer.URL+"/status")
	buyer.sees("/status", "Preparing your payment")
	w.pass(0)
	buyer.landsOn("/failed", "Check that the number is right")

	buyer.post("", "method", "swedbank swish 0", "phone", "0701234567")
	w.pass(0)
	buyer.sees("/status", "Approve the payment in your app", "ends in 4567")
	w.ok(w.Swedbank.Abandon(w.get(no).Payments[1].No))
	w.pass(0)
	buyer.landsOn("/failed", "It was cancelled in the app")

	// No worker runs here, so the hosted page's link comes too late for the form's own answer.
	waiting := strings.TrimPrefix(w.URL+buyer.post("", "method", "swedbank page 0").Header.Get("Location"), buyer.URL)
	buyer.sees(waiting, "Preparing your payment")
	w.pass(0)
	payment := w.get(no).Payments[2]
	equal(w, "then on to the cashier", buyer.get(waiting).Header.Get("Location"), payment.PayURL)
	w.ok(w.Swedbank.Pay(payment.No))
	w.pass(0)
	buyer.landsOn("/success")
	w.is(no, "paid failed failed succeeded credits:delivered")
}

func TestNewTryNeverLeadsToAnUnrelatedOrder(t *testing.T) {
	w := newWorld(t)
	old := w.order("u1", "credits", `"expires_in":1`)
	w.pass(time.Minute)
	other := w.order("u1", "credits", `"replaces":""`)
	location := w.URL + w.buyer(old).post("/again").Header.Get("Location")
	equal(w, "it is the other order's link", location == w.get(other).CheckoutURL, false)
	equal(w, "it replaces", w.text("SELECT replaces FROM orders WHERE ? LIKE '%' || token", location), old)
}

func TestBuyerStopsAPaymentToPayAnotherWay(t *testing.T) {
	w := newWorld(t)
	mistyped, _ := w.queued("u1", swishPay)
	approved, payment := w.queued("u2", swishPay)
	unheardOf, _ := w.paying("u3", "credits")
	w.pass(0)
	w.Swedbank.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Swedbank.Pay(payment))
	for _, no := range []string{mistyped, approved, unheardOf} {
		w.buyer(no).post("/abandon")
	}
	w.buyer(mistyped).sees("/status", "Stopping this payment")
	w.pass(0)
	w.buyer(mistyped).landsOn("/failed", "Try again")
	w.is(approved, "paid succeeded credits:delivered")
	w.buyer(unheardOf).sees("/status", "Continue the same payment")
}
