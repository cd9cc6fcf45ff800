package scenario

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/sandbox"
)

const refunding = "alipay.trade.refund"

func (p person) askRefund(orderNo, amount string, more ...string) string {
	return p.act(orderNo, "refund", append([]string{"amount", amount, "reason", "asked"}, more...)...)
}

// refunds compares our books with Alipay's for one payment.
func (w *world) refunds(paymentNo, want string) {
	w.t.Helper()
	equal(w, "our refunds", w.text("SELECT string_agg(amount || ':' || state, ' ' ORDER BY created_at) FROM refunds WHERE payment_no = ?", paymentNo), want)
	var ours int64
	for no, fen := range w.Alipay.Trade(paymentNo).Refunds {
		if !strings.HasPrefix(no, "PORTAL") {
			ours += fen
		}
	}
	equal(w, "refunded at Alipay", fmt.Sprint(ours), w.text("SELECT coalesce(sum(amount), 0) FROM refunds WHERE payment_no = ? AND state = 'succeeded'", paymentNo))
}

// spend stands in for the use of credits, which Paydesk does not meter.
func (w *world) spend(user string, credits int64) {
	w.posts("/usage", fmt.Sprintf(`{"request_id":%q,"user_id":%q,"credits":%d}`, rand.Text(), user, credits), http.StatusCreated)
}

func TestRefundsTakeBackInProportion(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "pro")
	agent.sees("/orders/"+no+"/actions/refund", "Paid CNY 99.00, refunded CNY 0.00, pending CNY 0.00", "300 credits are taken back", "30 days of membership")
	request := agent.askRefund(no, " ¥３３．００ ")
	lead.sees(request, "Refund CNY 33.00", "100 credits are taken back. Balance: 300 → 200", "10 days of membership are taken back")
	equal(w, "calls before approval", w.Alipay.Calls(refunding), 0)
	lead.approve(request)
	w.refunds(payment, "3300:succeeded")
	agent.sees("/orders/"+no, "partly refunded", "We have refunded CNY 33.00", "we removed 100 credits and 10 days of membership")

	lead.approve(agent.askRefund(no, "0.01", "entitlement", "keep"))
	w.refunds(payment, "3300:succeeded 1:pending") // Two refunds of one trade keep 3 s apart.
	agent.sees("/orders/"+no, "Refund under way")
	agent.sees("/orders/"+no+"/actions/refund", "refunded CNY 33.00, pending CNY 0.01, refundable CNY 65.99", "Refunded CNY 33.01")
	w.pass(time.Minute)
	lead.approve(agent.askRefund(no, "65.99"))
	lead.act(no, "requery")
	w.pass(time.Hour)
	w.refunds(payment, "3300:succeeded 1:succeeded 6599:succeeded")
	w.is(no, delivered+" membership:delivered")
	equal(w, "amount_refunded", w.get(no).Refunded, 9900)
	equal(w, "ledger", w.text("SELECT string_agg(credits || '/' || days, ' ' ORDER BY id) FROM ledger WHERE kind = 'refund'"), "-100/-10 -200/-20")
	agent.sees("/orders/"+no, "Refunded in full")
	agent.sees("/users/u1", "Taken back for a refund", "-200")
	equal(w, "search by refund number", agent.search(strings.ToLower(w.text("SELECT min(refund_no) FROM refunds"))), "/orders/"+no)
	equal(w, "exported", w.staff("auditor").export("?action=refund&outcome=done")[0]["amount"], "33.00")
	equal(w, "nothing left", agent.post("/orders/"+no+"/actions/refund", "amount", "1", "reason", "x").Status, http.StatusConflict)
}

func TestRefundAmountsAsTyped(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	w.product("big", `"amount":200000,"credits":1`)
	no, _ := w.paid("u1", "big")
	for typed, names := range map[string]string{
		"1.005": "&#34;1.005&#34; is not an amount", "": "Amount:", "0": "above zero", "-1": "Amount:", "1,5": "Amount:", "1e3": "Amount:",
		"USD 5": "Amount:", "2000.01": "At most CNY 2,000.00",
	} {
		reply := agent.post("/orders/"+no+"/actions/refund", "amount", typed, "reason", "keep me")
		equal(w, typed, reply.Status, http.StatusBadRequest)
		w.holds(reply.Body, names, `value="`+typed+`"`, "keep me")
	}
	for typed, fen := range map[string]int64{"0.29": 29, "19.9": 1990, "1,000.00": 100_000, "32.8元": 3280, "cny 1.10": 110} {
		no, payment := w.paid("u1", "big")
		lead.approve(agent.askRefund(no, typed))
		equal(w, typed, w.Alipay.Trade(payment).Refunded(), fen)
	}
}

func TestRefundWithALostReply(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "task")
	first, second := agent.askRefund(no, "20.00"), agent.askRefund(no, "20.00", "ticket", "another")
	w.Alipay.SetFaults(sandbox.Faults{LoseRefundReply: true, Drop: true})
	lead.approve(first)
	agent.sees("/orders/"+no, "Refund sent, outcome unknown", "Do not refund it again")

	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.exec("DELETE FROM river_job")
	w.anotherServer() // The restart: it knows only what is stored.
	lead.approve(second)
	w.eventually("both refunds", func() bool {
		w.Clock.Set(w.Clock.Now().Add(time.Second))
		return w.get(no).Refunded == 4000
	})
	w.refunds(payment, "2000:succeeded 2000:succeeded")
	equal(w, "refund calls", w.Alipay.Calls(refunding), 2)
}

func TestRefundThatNeverArrivedIsSentAgainUnderItsNumber(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	lead.approve(agent.askRefund(no, "68"))
	w.pass(7 * 24 * time.Hour)
	w.is(no, delivered+" case:refund_unknown")
	w.refunds(payment, "6800:unknown")
	equal(w, "credits stay taken", w.credits("u1"), 0)
	equal(w, "sent while lookups failed", w.Alipay.Calls(refunding), 1)

	w.Alipay.SetFaults(sandbox.Faults{})
	agent.act(no, "requery")
	w.is(no, delivered)
	w.refunds(payment, "6800:succeeded")
	equal(w, "its number", w.Alipay.Trade(payment).Refunds[w.text("SELECT refund_no FROM refunds")], 6800)
}

func TestRefundRepliesThatProveNothing(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	for i, result := range []string{
		`"code":"10000","fund_change":"N"`, `"code":"10000"`, `"code":"40004","sub_code":"ACQ.SYSTEM_ERROR"`,
		`"code":"40004","sub_code":"ACQ.TRADE_HAS_CLOSE"`, `"code":"10000","refund_status":"REFUND_SUCCESS","out_request_no":"OTHER","refund_amount":"68.00"`,
	} {
		no, payment := w.paid(fmt.Sprint("u", i), "credits")
		w.Alipay.SetHook(func(method, asked string) string {
			return w.Alipay.Reply(method, fmt.Sprintf(`{%s,"out_trade_no":%q}`, result, asked))
		})
		lead.approve(agent.askRefund(no, "68"))
		w.pass(2 * time.Minute)
		w.refunds(payment, "6800:unknown")
		w.Alipay.SetHook(nil)
	}
}

func TestFailedRefundRestoresWhatItTook(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "pro")
	account := w.text("SELECT a FROM accounts a")
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	request := agent.askRefund(no, "99")
	lead.approve(request)
	lead.sees(request, "Refund failed", "The money did not go back")
	w.is(no, delivered+" membership:delivered case:refund_failed")
	equal(w, "the account", w.text("SELECT a FROM accounts a"), account)
	agent.sees("/orders/"+no, "Refund failed", "short of funds")

	w.Alipay.SetFaults(sandbox.Faults{})
	lead.approve(agent.askRefund(no, "99"))
	w.pass(time.Minute)
	w.is(no, delivered+" membership:delivered")
	w.refunds(payment, "9900:failed 9900:succeeded")
	equal(w, "credits", w.credits("u1"), 0)
}

func TestOverRefund(t *testing.T) {
	w := newWorld(t)
	lead, lead2 := w.staff("lead"), w.staff("lead2")
	no, payment := w.paid("u1", "task")
	first, second := w.staff("agent").askRefund(no, "50.00"), w.staff("agent2").askRefund(no, "50.00")
	lead.sees(second, "agent@example.com has already asked, for this user: Refund CNY 50.00")
	together(func() { lead.approve(first) }, func() { lead2.approve(second) })
	w.pass(time.Minute)
	w.refunds(payment, "5000:succeeded")
	equal(w, "requests", w.text("SELECT string_agg(state || ' ' || result, ', ' ORDER BY state) FROM requests"), "done refund_started, void over_refund")
}

func TestRefundedThenNeverDelivered(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	w.Merchant.SetDown(true)
	no, _ := w.paid("u1", "task")
	w.pass(2 * time.Minute)
	request := agent.askRefund(no, "80")
	lead.sees(request, "Cancelled, and never delivered")
	lead.approve(request)
	w.Merchant.SetDown(false)
	equal(w, "retry", agent.post("/orders/"+no+"/actions/retry-fulfillment").Status, http.StatusConflict)
	w.pass(7 * 24 * time.Hour)
	w.is(no, "paid succeeded webhook:cancelled")
	for _, m := range w.Merchant.Messages(no) {
		equal(w, "accepted", m.Accepted, false)
	}
}

func TestSpentCredits(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "credits")
	w.spend("u1", 500)
	agent.sees("/orders/"+no+"/actions/refund", "500 credits are taken back. Balance: 500 → 0", "500 of the 1,000 credits that this money bought are already spent")
	stale := agent.askRefund(no, "68")
	w.spend("u1", 1)
	lead.approve(stale)
	equal(w, "after more was spent", w.requestState(stale), "void credits_spent")

	request := agent.askRefund(no, "68")
	w.paid("u1", "credits") // The balance grows, but what was approved does not.
	together(times(4, func() { lead.post(request + "/approve") })...)
	w.refunds(payment, "6800:succeeded")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestRefundsOfTwoOrdersCannotOverdrawOneBalance(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	a, _ := w.paid("u1", "credits")
	b, _ := w.paid("u1", "credits")
	first, second := agent.askRefund(a, "68"), agent.askRefund(b, "68")
	w.spend("u1", 500)
	together(func() { lead.approve(first) }, func() { lead.approve(second) })
	equal(w, "requests", w.text("SELECT string_agg(state, ' ' ORDER BY state) FROM requests"), "done void")
	equal(w, "credits", w.credits("u1"), 500)
}

func TestOurRefundsAreToldFromThoseMadeOutside(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Repeat: 2})
	lead.approve(agent.askRefund(no, "17"))
	w.is(no, delivered)

	for _, left := range []int64{500, 250} {
		w.ok(w.Alipay.RefundInPortal(payment, "17.00"))
		w.is(no, delivered+" case:refunded_outside")
		agent.sees("/orders/"+no, "Refunded outside Paydesk")
		lead.approve(agent.onCase(w.openCase("refunded_outside"), "dismiss"))
		equal(w, "credits", w.credits("u1"), left)
	}
	equal(w, "amount_refunded", w.get(no).Refunded, 5100)
	agent.sees("/orders/"+no+"/actions/compensate", "Refunded CNY 17.00 Refunded outside CNY 34.00")
	w.holds(agent.post("/orders/"+no+"/actions/refund", "amount", "17.01", "reason", "x").Body, "At most CNY 17.00")
	equal(w, "purchases", w.text("SELECT count(*) FROM ledger WHERE kind = 'purchase'"), "1")
}

func TestRefundNoticeOfAClosedPaymentIsFollowedUpThroughAnOutage(t *testing.T) {
	w := newWorld(t)
	no, payment := w.expired("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Alipay.PayLate(payment))
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.ok(w.Alipay.RefundInPortal(payment, "17.00"))
	w.pass(time.Second)
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(time.Minute)
	w.is(no, delivered+" case:refunded_outside")
}

func TestCompensationInDaysWithItsHistory(t *testing.T) {
	w := newWorld(t)
	agent, colleague, lead := w.staff("agent"), w.staff("agent2"), w.staff("lead")
	earlier, _ := w.paid("u1", "credits")
	no, _ := w.paid("u1", "task")
	lead.approve(agent.act(earlier, "compensate", "days", "7", "code", "outage", "reason", "down"))
	lead.approve(agent.askCredits(earlier, "50"))
	lead.approve(agent.askRefund(earlier, "6.80"))
	colleague.askCredits(earlier, "9")
	equal(w, "ledger", w.text("SELECT string_agg(code || ':' || credits || '/' || days, ' ' ORDER BY id) FROM ledger WHERE kind = 'compensation'"), "outage:0/7 goodwill:50/0")

	before := []string{"Given 50 credits and 7 days of membership", "Refunded CNY 6.80", "Service outage", "agent2@example.com has already asked"}
	agent.sees("/orders/"+no+"/actions/compensate", before...)
	lead.sees(agent.askCredits(no, "1"), before...)
	for _, bad := range [][]string{{}, {"credits", "1", "days", "1"}, {"days", "3651"}, {"credits", "1", "code", "whim"}} {
		equal(w, fmt.Sprint(bad), agent.post("/orders/"+no+"/actions/compensate", append(bad, "reason", "x")...).Status, http.StatusBadRequest)
	}
}

func TestFailedRefundStaysOpenUntilItIsMadeGood(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	w.Merchant.SetDown(true)
	no, payment := w.paid("u1", "task")
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	lead.approve(agent.askRefund(no, "80"))
	w.Alipay.SetFaults(sandbox.Faults{})
	lead.approve(agent.askRefund(no, "10"))
	w.pass(time.Minute)
	agent.sees("/cases", "Refund failed 1 CNY 70.00")
	w.ok(w.Alipay.RefundInPortal(payment, "70.00"))
	w.is(no, "paid succeeded webhook:cancelled case:refunded_outside")
}

func TestFailedRefundGetsItsCaseThoughTheClockWentBack(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paid("u1", "credits")
	w.skip(10 * time.Minute)
	lead.approve(agent.askRefund(no, "10"))
	w.skip(-5 * time.Minute)
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	lead.approve(agent.askRefund(no, "10"))
	w.pass(time.Minute)
	w.is(no, delivered+" case:refund_failed")
}

func TestOurRefundDoesNotHideAnEarlierOneOutside(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "credits")
	w.ok(w.Alipay.RefundInPortal(payment, "17.00"))
	lead.approve(agent.onCase(w.openCase("refunded_outside"), "dismiss", "entitlement", "keep"))
	w.Alipay.SetFaults(sandbox.Faults{LoseRefundReply: true, Drop: true})
	lead.approve(agent.askRefund(no, "34"))
	w.pass(time.Minute)
	w.Alipay.SetFaults(sandbox.Faults{})
	lead.approve(agent.askRefund(no, "1"))
	w.is(no, delivered)
	equal(w, "amount_refunded", w.get(no).Refunded, 5200)
}

func TestStuckRefundThatSomeoneMakesByHandIsNotSentAgain(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	for amount, left := range map[string]int64{"17.00": 750, "68.00": 0} {
		no, payment := w.paid(amount, "credits")
		w.Alipay.SetFaults(sandbox.Faults{Busy: true})
		lead.approve(agent.askRefund(no, amount))
		w.Alipay.SetFaults(sandbox.Faults{})
		w.ok(w.Alipay.RefundInPortal(payment, amount))
		w.pass(24 * time.Hour)
		agent.act(no, "requery")
		w.is(no, delivered+" case:refund_unknown case:refunded_outside")
		agent.sees("/cases", "Refunded outside 1 CNY "+amount)
		w.pass(time.Minute)
		lead.approve(agent.onCase(w.openCase("refund_unknown"), "dismiss"))
		lead.approve(agent.onCase(w.openCase("refunded_outside"), "dismiss"))
		equal(w, "refunds at Alipay", len(w.Alipay.Trade(payment).Refunds), 1)
		equal(w, "credits", w.credits(amount), left)
	}
}

func TestRepeatedNoticeOfARefundThatWeFailedCountsOnce(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paid("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	w.staff("lead").approve(w.staff("agent").askRefund(no, "17"))
	for range 4 {
		w.notify(payment, "out_biz_no", w.text("SELECT refund_no FROM refunds"), "refund_fee", "17.00")
	}
	equal(w, "amount_refunded", w.get(no).Refunded, 1700)
}
