package scenario

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

const (
	create = "POST payment"
	sale   = "POST sales"
	lookUp = "GET payment"
)

// queued is an order in kronor whose payment no worker has seen.
func (w *world) queued(user, body string, more ...string) (orderNo, paymentNo string) {
	w.t.Helper()
	var p rig.Payment
	orderNo = w.order(user, "kronor", more...)
	w.ok(w.Call(w.ctx, http.MethodPost, "/orders/"+orderNo+"/payments", body, &p))
	equal(w, "state", p.State, "queued")
	return orderNo, p.No
}

func forBothAPIs(t *testing.T, test func(w *world, body string)) {
	t.Helper()
	t.Parallel()
	for name, body := range map[string]string{"swish": swishPay, "page": hostedPay} {
		t.Run(name, func(t *testing.T) { test(newWorld(t), body) })
	}
}

func TestOneWorkerStartsAQueuedPayment(t *testing.T) {
	forBothAPIs(t, func(w *world, body string) {
		no, payment := w.queued("u1", body)
		equal(w, "calls and jobs", fmt.Sprint(w.Swedbank.Calls(create), w.text("SELECT count(*) FROM river_job WHERE kind = 'advance'")), "01")
		together(times(8, func() { w.ok(w.Jobs.Transitions.Advance(w.ctx, 1)) })...)
		together(times(8, func() { w.ok(w.Jobs.Transitions.Advance(w.ctx, 1)) })...)
		w.pass(time.Minute)
		w.is(no, "paying processing")
		equal(w, "creates", w.Swedbank.Calls(create), 1)
		if theirs := w.Swedbank.Payment(payment); body == swishPay {
			equal(w, "sales and phone", fmt.Sprint(w.Swedbank.Calls(sale), theirs.Phone, theirs.PayeeReference), "1+46701234567"+payment)
		}
		w.Swedbank.SetFaults(sandbox.Faults{Repeat: 3})
		w.ok(w.Swedbank.Pay(payment))
		w.is(no, "paying processing")
		w.pass(0)
		w.is(no, "paid succeeded credits:delivered")
		equal(w, "credits", w.credits("u1"), 1000)
		agent := w.staff("agent")
		agent.sees("/orders/"+no, "Ready for the buyer to pay", "Callback with no status", "Payment confirmed by query")
		agent.sees("/inbox", "Swedbank Pay")
	})
}

func TestLostCallbackIsMadeUpForByQuery(t *testing.T) {
	forBothAPIs(t, func(w *world, body string) {
		no, payment := w.queued("u1", body)
		w.pass(40 * time.Second)
		w.Swedbank.SetFaults(sandbox.Faults{Drop: true})
		w.ok(w.Swedbank.Pay(payment))
		w.pass(30 * time.Second)
		w.is(no, "paid succeeded credits:delivered")
	})
}

func TestSaleWithALostReplyIsLookedUpAndNotSentAgain(t *testing.T) {
	w := newWorld(t)
	no, payment := w.queued("u1", swishPay)
	w.Swedbank.SetFaults(sandbox.Faults{LoseSaleReply: true})
	w.pass(0)
	w.is(no, "paying unknown")
	w.holds(w.api(http.MethodPost, "/orders/"+no+"/payments", hostedPay).Body, payment)
	w.pass(time.Minute)
	w.is(no, "paying processing")
	equal(w, "sales", w.Swedbank.Calls(sale), 1)
	w.ok(w.Swedbank.Pay(payment))
	w.pass(0)
	w.is(no, "paid succeeded credits:delivered")
}

func TestSaleThatNeverArrivedIsSentAgainOnlyAfterALookUp(t *testing.T) {
	w := newWorld(t)
	no, _ := w.queued("u1", swishPay)
	var calls []string
	var mute atomic.Bool
	w.Swedbank.SetHook(func(method, _ string) string {
		if calls = append(calls, method); mute.Load() || (method == sale && w.Swedbank.Calls(sale) == 1) {
			return "<html>Gateway Timeout</html>"
		}
		return ""
	})
	w.pass(10 * time.Second)
	w.buyer(no).get("/return")
	w.pass(0)
	equal(w, "sales while the first may be on its way", w.Swedbank.Calls(sale), 1)
	mute.Store(true)
	w.pass(time.Minute)
	equal(w, "sales while look-ups fail", w.Swedbank.Calls(sale), 1)
	w.is(no, "paying unknown")
	mute.Store(false)
	w.pass(time.Minute)
	w.is(no, "paying processing")
	equal(w, "creates and sales", fmt.Sprint(w.Swedbank.Calls(create), w.Swedbank.Calls(sale)), "1 2")
	w.holds(strings.Join(calls, ", "), "GET payment, GET sales, POST sales")
}

func TestOutageNeverFailsAQueuedPayment(t *testing.T) {
	forBothAPIs(t, func(w *world, body string) {
		w.Swedbank.SetFaults(sandbox.Faults{Busy: true})
		no, payment := w.queued("u1", body, `"expires_in":3600`)
		w.pass(time.Second)
		w.is(no, "paying unknown")
		w.pass(10 * time.Minute)
		w.is(no, "review unknown case:outcome_overdue")
		w.Swedbank.SetFaults(sandbox.Faults{})
		w.pass(15 * time.Minute)
		w.is(no, "paying processing")
		w.ok(w.Swedbank.Pay(payment))
		w.pass(0)
		w.is(no, "paid succeeded credits:delivered")
	})
}

func TestWorkerDiesAfterClaimingAPayment(t *testing.T) {
	w := newWorld(t)
	no, _ := w.queued("u1", swishPay)
	w.exec("UPDATE payments SET state = 'processing', sends = 1, sent_at = ?0, next_query_at = ?1; UPDATE orders SET due_at = ?1; DELETE FROM river_job",
		w.Clock.Now(), w.Clock.Now().Add(30*time.Second))
	w.pass(time.Minute)
	w.is(no, "paying processing")
	equal(w, "sales", w.Swedbank.Calls(sale), 1)
}

func TestCallbackOvertakesTheAnswerToTheSale(t *testing.T) {
	w := newWorld(t)
	no, payment := w.queued("u1", swishPay)
	w.Swedbank.SetHook(func(method, _ string) string {
		if method != sale {
			return ""
		}
		w.Swedbank.SetHook(nil)
		must(rig.Do(w.ctx, nil, http.MethodPost, w.SandboxURL+w.Swedbank.Payment(payment).ID+"/sales", `{"transaction":{}}`, "Authorization", "Bearer "+sandbox.SwedbankToken))
		w.ok(w.Swedbank.Pay(payment))
		w.ok(w.Jobs.Drain(w.ctx))
		return `{"sale":{"transaction":{"state":"AwaitingActivity","number":1}}}`
	})
	w.pass(time.Minute)
	w.is(no, "paid succeeded credits:delivered")
}

func TestCallbackDuringAQueryIsNotLost(t *testing.T) {
	w := newWorld(t)
	no, payment := w.queued("u1", hostedPay, `"expires_in":86400`)
	w.pass(3 * time.Hour)
	stale := fmt.Sprintf(`{"paymentOrder":{"id":%q,"status":"Initialized"}}`, w.Swedbank.Payment(payment).ID)
	w.Swedbank.SetHook(func(string, string) string {
		w.Swedbank.SetHook(nil)
		w.ok(w.Swedbank.Pay(payment))
		return stale
	})
	w.buyer(no).get("/return")
	w.pass(3 * time.Second)
	w.is(no, "paid succeeded credits:delivered")
}

func TestCallbackIsOnlyAHint(t *testing.T) {
	w := newWorld(t)
	no, payment := w.queued("u1", swishPay, `"expires_in":86400`)
	w.pass(time.Hour)
	var strayCalls atomic.Int64
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayCalls.Add(1) }))
	defer elsewhere.Close()
	forged := fmt.Sprintf(`{"payment":{"id":"%s/psp/x","state":"Completed"},"status":"Paid"}`, elsewhere.URL)
	address, before := w.Swedbank.Payment(payment).CallbackURL, w.Swedbank.Calls(lookUp)
	post := func(address string) int { return must(rig.Do(w.ctx, nil, http.MethodPost, address, forged)).Status }

	for _, guess := range []string{address + "0", w.URL + "/callbacks/swedbank", strings.Replace(address, payment, "PM1", 1), strings.Replace(address, "swedbank", "alipay", 1)} {
		equal(w, guess, post(guess), http.StatusBadRequest)
	}
	w.pass(0)
	equal(w, "queries for guesses", w.Swedbank.Calls(lookUp)-before, 0)
	for range 250 {
		equal(w, "a hint", post(address), http.StatusOK)
		w.ok(w.Jobs.Drain(w.ctx))
		w.Clock.Set(w.Clock.Now().Add(-5 * time.Millisecond))
	}
	if queries := w.Swedbank.Calls(lookUp) - before; queries < 1 || queries > 10 {
		t.Errorf("250 hints caused %d queries", queries)
	}
	equal(w, "hints kept", w.text("SELECT count(*) FROM events WHERE kind = 'payment.hinted'"), "200")
	equal(w, "calls to the address in the body", strayCalls.Load(), 0)
	w.is(no, "paying processing")
}

func TestExpiryAndCancelAbortAtTheProvider(t *testing.T) {
	forBothAPIs(t, func(w *world, body string) {
		unsent, _ := w.queued("u0", body)
		w.holds(w.api(http.MethodPost, "/orders/"+unsent+"/close", "").Body, `"state":"closed"`)
		expiring, late := w.queued("u1", body, `"expires_in":60`)
		cancelled, payment := w.queued("u2", body)
		w.pass(time.Second)
		equal(w, "creates", w.Swedbank.Calls(create), 2)
		w.api(http.MethodPost, "/orders/"+cancelled+"/close", "")
		w.pass(time.Minute)
		for _, no := range []string{unsent, expiring, cancelled} {
			w.is(no, "closed closed")
		}
		equal(w, "aborted", w.Swedbank.Payment(late).Aborted && w.Swedbank.Payment(payment).Aborted, true)

		// The query that its callback asks for fails at first.
		w.Swedbank.SetFaults(sandbox.Faults{Busy: true})
		w.ok(w.Swedbank.PayLate(late))
		w.ok(w.Swedbank.PayLate(payment))
		w.pass(20 * time.Second)
		w.Swedbank.SetFaults(sandbox.Faults{})
		w.pass(time.Minute)
		w.is(expiring, "paid succeeded credits:delivered")
		w.is(cancelled, "review succeeded case:paid_after_cancel")
	})
}

func TestBuyerPaysBetweenOurQueryAndOurAbort(t *testing.T) {
	forBothAPIs(t, func(w *world, body string) {
		no, payment := w.queued("u1", body, `"expires_in":60`)
		w.Swedbank.SetFaults(sandbox.Faults{Drop: true})
		w.Swedbank.SetHook(func(method, _ string) string {
			if method == "PATCH payment" {
				w.ok(w.Swedbank.Pay(payment))
			}
			return ""
		})
		w.pass(2 * time.Minute)
		w.is(no, "paid succeeded credits:delivered")
	})
}

func TestReversals(t *testing.T) {
	forBothAPIs(t, func(w *world, body string) {
		no, payment := w.queued("u1", body)
		w.pass(0)
		w.ok(w.Swedbank.Pay(payment))
		w.pass(0)
		agent, lead := w.staff("agent"), w.staff("lead")
		refund := func(amount string, faults sandbox.Faults) {
			w.Swedbank.SetFaults(faults)
			lead.approve(agent.act(no, "refund", "amount", amount, "reason", "asked"))
			w.pass(time.Minute)
		}
		refund("17", sandbox.Faults{LoseRefundReply: true})
		refund("17", sandbox.Faults{ShortOfFunds: true})
		w.is(no, "paid succeeded credits:delivered case:refund_failed")
		refund("17", sandbox.Faults{})
		w.is(no, "paid succeeded credits:delivered")
		equal(w, "ours, theirs and credits", fmt.Sprint(w.get(no).Refunded, w.Swedbank.Books(payment).Held(), w.credits("u1")), "3400 3400 500")

		w.ok(w.Swedbank.RefundInPortal(payment, "10.00"))
		w.pass(time.Minute)
		w.is(no, "paid succeeded credits:delivered case:refunded_outside")
		equal(w, "refunded", w.get(no).Refunded, 4400)
		agent.sees("/orders/"+no, "Refund made outside Paydesk: SEK 10.00")
	})
}

func TestCallbacksDuringASlowQueryStartNoOther(t *testing.T) {
	w := newWorld(t)
	_, payment := w.queued("u1", hostedPay)
	w.pass(0)
	w.Swedbank.SetHook(func(string, string) string {
		w.Swedbank.SetHook(nil)
		for range 5 {
			w.Swedbank.Post(w.Swedbank.Payment(payment).CallbackURL, "{}")
			w.pass(3 * time.Second)
		}
		equal(w, "queries under way", w.Swedbank.Calls(lookUp), 1)
		return ""
	})
	w.pass(3 * time.Second)
}

func TestOldAnswerThatSaysAbortedIsNoRefund(t *testing.T) {
	w := newWorld(t)
	no, payment := w.queued("u1", hostedPay, `"expires_in":60`)
	w.pass(2 * time.Minute)
	w.Swedbank.SetHook(func(string, string) string {
		w.Swedbank.SetHook(nil)
		w.ok(w.Swedbank.PayLate(payment))
		w.pass(0)
		return fmt.Sprintf(`{"paymentOrder":{"id":%q,"status":"Aborted"}}`, w.Swedbank.Payment(payment).ID)
	})
	w.staff("agent").act(no, "requery")
	w.is(no, "paid succeeded credits:delivered")
	equal(w, "refunded", w.get(no).Refunded, 0)
}

func TestEachUnreadablePaymentKeepsTheCaseOpen(t *testing.T) {
	w := newWorld(t)
	no, first := w.queued("u1", hostedPay)
	w.pass(0)
	w.ok(w.Swedbank.Abandon(first))
	w.pass(0)
	second := must(w.Checkout(w.ctx, no, hostedPay)).No
	w.Swedbank.SetHook(func(string, string) string { return "{}" })
	w.Swedbank.Post(w.Swedbank.Payment(first).CallbackURL, "{}")
	w.ok(w.Swedbank.Pay(second))
	w.pass(10 * time.Minute)
	w.Swedbank.SetHook(func(_, no string) string { return map[string]string{second: "{}"}[no] })
	w.pass(48 * time.Hour)
	w.is(no, "review closed unknown case:outcome_overdue")
}

func TestNoNewTryWhileACallbackIsUnanswered(t *testing.T) {
	w := newWorld(t)
	no, payment := w.queued("u1", swishPay, `"expires_in":60`)
	w.pass(2 * time.Minute)
	buyer := w.buyer(no)
	equal(w, "once expired", buyer.status(), "expired delivered=false poll=0 retry=true")
	w.Swedbank.SetFaults(sandbox.Faults{Busy: true})
	w.ok(w.Swedbank.PayLate(payment))
	w.pass(time.Hour)
	buyer.post("/again")
	equal(w, "after the callback", buyer.status()+w.text("SELECT count(*) FROM orders"), "waiting delivered=false poll=30 retry=false1")
}

func TestDeclineAfterALostSaleAbortsThePayment(t *testing.T) {
	w := newWorld(t)
	no, payment := w.queued("u1", swishPay)
	w.Swedbank.SetHook(func(method, _ string) string {
		return map[bool]string{true: "<html>"}[method == sale && w.Swedbank.Calls(sale) == 1]
	})
	w.pass(time.Minute)
	w.ok(w.Swedbank.Abandon(payment))
	w.pass(0)
	w.is(no, "failed failed")
	equal(w, "aborted", w.Swedbank.Payment(payment).Aborted, true)
}

func TestAttemptsToPayAreCapped(t *testing.T) {
	w := newWorld(t)
	no := w.order("u1", "kronor")
	for range 22 {
		w.buyer(no).post("", "method", "swedbank swish 0", "phone", sandbox.NoSwish)
		w.pass(0)
	}
	equal(w, "sales", w.Swedbank.Calls(sale), 20)
	equal(w, "the page", w.buyer(no).status(), "failed delivered=false poll=0 retry=false")
	w.holds(w.api(http.MethodPost, "/orders/"+no+"/payments", hostedPay).Body, "too_many_payments")
}

func TestReversalIsSentAgainOnlyIfItWasNotTaken(t *testing.T) {
	const reverse = "POST reversals"
	for name, c := range map[string]struct {
		garble string
		faults sandbox.Faults
		want   string
	}{
		"accepted, and not listed":     {reverse, sandbox.Faults{}, "case:refund_unknown"},
		"refused, after a failed read": {lookUp, sandbox.Faults{ShortOfFunds: true}, "case:refund_failed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			no, payment := w.queued("u1", hostedPay)
			w.pass(0)
			w.ok(w.Swedbank.Pay(payment))
			w.pass(0)
			w.Swedbank.SetFaults(c.faults)
			w.Swedbank.SetHook(func(method, _ string) string {
				if method != c.garble {
					return ""
				}
				w.Swedbank.SetHook(nil)
				return "{}"
			})
			w.staff("lead").approve(w.staff("agent").askRefund(no, "17"))
			w.pass(24 * time.Hour)
			w.is(no, "paid succeeded credits:delivered "+c.want)
			equal(w, "reversals sent", w.Swedbank.Calls(reverse), 1)
		})
	}
}
