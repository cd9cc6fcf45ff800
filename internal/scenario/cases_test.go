package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/sandbox"
)

// openCase is the page of the one open case of a kind.
func (w *world) openCase(kind string) string {
	return "/cases/" + w.text("SELECT id FROM cases WHERE kind = ? AND closed_at IS NULL", kind)
}

func (p person) onCase(page, name string, fields ...string) (request string) {
	p.w.t.Helper()
	p.sees(page + "/actions/" + name)
	reply := p.post(page+"/actions/"+name, append(fields, "reason", "checked")...)
	equal(p.w, name, reply.Status, http.StatusSeeOther)
	p.sees(reply.Header.Get("Location"))
	return reply.Header.Get("Location")
}

func (p person) settle(orderNo, outcome string) string {
	p.sees("/orders/" + orderNo + "/actions/settle")
	request := p.act(orderNo, "settle", "outcome", outcome, "reason", "checked")
	p.sees(request)
	return request
}

func (w *world) paidAfterCancel(user string) (orderNo, paymentNo string) {
	orderNo, paymentNo = w.paying(user, "credits")
	w.api(http.MethodPost, "/orders/"+orderNo+"/close", "")
	w.ok(w.Alipay.Pay(paymentNo))
	return orderNo, paymentNo
}

func TestPaidAfterCancelHasBothExits(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paidAfterCancel("u1")
	agent.sees("/orders/"+no+"/actions/settle", "Deliver:", "Refund:")
	deliver, refund := agent.settle(no, "deliver"), agent.settle(no, "refund")
	queries := w.Alipay.Calls(query)
	lead.approve(deliver)
	equal(w, "fresh queries", w.Alipay.Calls(query)-queries, 1)
	lead.approve(refund)
	w.pass(0)
	w.is(no, delivered)
	equal(w, "the other way too", w.requestState(refund), "void order_paid")
	agent.sees("/orders/"+no, "delivered after review")

	no, payment := w.paidAfterCancel("u2")
	lead.approve(agent.settle(no, "refund"))
	w.is(no, "closed succeeded")
	w.refunds(payment, "6800:succeeded")
	equal(w, "credits", w.credits("u2"), 0)
	agent.sees("/orders/"+no, "Refunded in full")
}

func TestSettlingNeedsTheProvidersWord(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paidAfterCancel("u1")
	request := agent.settle(no, "unpaid")
	lead.approve(request)
	equal(w, "unpaid, though it is paid", w.requestState(request), "failed provider_says_paid")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	request = agent.settle(no, "deliver")
	lead.approve(request)
	w.pass(time.Hour)
	equal(w, "with no answer", w.requestState(request), "failed outcome_unknown")
	w.is(no, "review succeeded case:paid_after_cancel")
	w.Alipay.SetFaults(sandbox.Faults{})

	denied, payment := w.expired("u2", "credits")
	w.notify(payment)
	w.pass(time.Hour)
	request = agent.settle(denied, "deliver")
	lead.approve(request)
	equal(w, "delivering on a notice alone", w.requestState(request), "failed provider_denies")
	lead.approve(agent.settle(denied, "unpaid"))
	w.is(denied, "closed closed")
	agent.sees("/orders/"+denied, "Never paid")

	paid, _ := w.paid("u3", "credits")
	equal(w, "an order that is not in review", agent.post("/orders/"+paid+"/actions/settle", "outcome", "unpaid", "reason", "x").Status, http.StatusConflict)
}

func TestOverdueOrderHasExits(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	overdue := func(user string) (orderNo, paymentNo string) {
		orderNo, paymentNo = w.paying(user, "credits", `"expires_in":86400`)
		w.ok(w.Alipay.LogIn(paymentNo))
		w.Alipay.SetFaults(sandbox.Faults{Busy: true})
		w.pass(5 * time.Minute)
		return orderNo, paymentNo
	}
	no, payment := overdue("u1")
	request := agent.settle(no, "unpaid")
	w.Alipay.SetFaults(sandbox.Faults{})
	lead.approve(request)
	w.is(no, "closed closed")
	equal(w, "at Alipay", w.Alipay.Trade(payment).Status, "TRADE_CLOSED")

	// The provider never answers. Two people close it, and money that comes after all still gets a case.
	no, payment = overdue("u2")
	lead.approve(agent.onCase(w.openCase("outcome_overdue"), "dismiss"))
	w.pass(3 * 24 * time.Hour)
	w.is(no, "closed unknown")
	w.ok(w.Alipay.PayLate(payment))
	w.is(no, "review succeeded case:paid_after_cancel")
}

func TestRefundingTheExtraPaymentKeepsTheEntitlement(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	for i, name := range []string{"settle", "refund"} {
		user := fmt.Sprint("u", i)
		old, oldPayment := w.expired(user, "pro")
		replacement, _ := w.paid(user, "pro")
		w.ok(w.Alipay.PayLate(oldPayment))
		agent.sees("/orders/"+replacement, "Paid twice, delivered once", old)
		w.holds(agent.get("/orders/"+replacement).Body, "/orders/"+old+"/actions/settle")
		agent.sees("/cases", "Paid twice 1 CNY 99.00")
		lead.approve(agent.act(old, name, "outcome", "refund", "amount", "99.00", "reason", "twice"))
		w.is(old, "closed succeeded")
		w.refunds(oldPayment, "9900:succeeded")
		equal(w, "credits", w.credits(user), 300)
	}

	no, extra := w.paying("u9", "credits")
	w.ok(w.Alipay.Abandon(extra))
	w.ok(w.Alipay.Pay(w.checkout(no)))
	w.ok(w.Alipay.PayLate(extra))
	w.pass(0)
	lead.approve(agent.askRefund(no, "8.00"))
	equal(w, "left at stake", w.text("SELECT amount FROM cases WHERE closed_at IS NULL"), "6000")
	lead.approve(agent.askRefund(no, "60.00", "entitlement", "take_back"))
	w.pass(time.Minute)
	w.is(no, "paid succeeded succeeded credits:delivered")
	w.refunds(extra, "800:succeeded 6000:succeeded")
	equal(w, "credits", w.credits("u9"), 1000)
}

func TestAPersonMayDeliverAChainTwice(t *testing.T) {
	w := newWorld(t)
	old, payment := w.expired("u1", "credits")
	w.paid("u1", "credits")
	w.ok(w.Alipay.PayLate(payment))
	w.staff("lead").approve(w.staff("agent").settle(old, "deliver"))
	w.pass(0)
	w.is(old, delivered)
	equal(w, "credits", w.credits("u1"), 2000)
}

func TestWrongAmountCanBeRefundedOrAccepted(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	for outcome, want := range map[string]string{"refund": "closed succeeded", "deliver": delivered} {
		no, payment := w.paying(outcome, "credits")
		w.ok(w.Alipay.Reprice(payment, "6.80"))
		w.ok(w.Alipay.Pay(payment))
		w.pass(time.Hour)
		agent.act(no, "requery")
		w.is(no, "review succeeded case:mismatch")
		agent.sees("/orders/"+no, "CNY 6.80 arrived for an order of CNY 68.00")
		lead.approve(agent.settle(no, outcome))
		agent.act(no, "requery")
		w.pass(time.Minute)
		w.is(no, want)
		equal(w, "refunded", w.Alipay.Trade(payment).Refunded(), map[string]int64{"refund": 680}[outcome])
	}
}

func TestStrayMoneyIsAttachedOrDismissed(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	stray := func(no, amount string) string {
		w.ok(w.Alipay.PayElsewhere(no, amount, w.URL+"/callbacks/alipay"))
		return w.openCase("unmatched_notice")
	}
	page, no := stray("old_1", "68.00"), w.order("u1", "credits")
	agent.sees(page, "Attach to an order", "Dismiss", "CNY 68.00")
	equal(w, "closing it unapproved", agent.post(page+"/close", "note", "x").Status, http.StatusConflict)
	w.holds(agent.post(page+"/actions/attach", "order_no", "nothing", "reason", "x").Body, "Order number: There is no such order", `value="nothing"`)
	request, elsewhere := agent.onCase(page, "attach", "order_no", " #"+strings.ToLower(no)), agent.onCase(page, "attach", "order_no", w.order("u2", "credits"))
	lead.sees(request, "u1 will get: 1,000 credits")
	lead.approve(request)
	lead.approve(elsewhere)
	w.notify("old_1")
	w.pass(0)
	w.is(no, delivered)
	equal(w, "attaching it twice", w.requestState(elsewhere), "void case_closed")
	equal(w, "search", agent.search("old_1"), "/orders/"+no)
	agent.sees(page, "attached to an order", no)
	agent.sees("/orders/"+no, "Stray payment of CNY 68.00 attached", "2 notices of one charge")

	// Attached to a paid order, or with another amount, it is held, and can then be refunded.
	for paymentNo, amount := range map[string]string{"old_2": "68.00", "old_3": "30.00"} {
		lead.approve(agent.onCase(stray(paymentNo, amount), "attach", "order_no", no))
		lead.approve(agent.askRefund(no, amount))
		equal(w, paymentNo, w.Alipay.Trade(paymentNo).Status, "TRADE_CLOSED")
	}
	equal(w, "credits", w.credits("u1"), 1000)

	lead.approve(agent.onCase(stray("old_4", "5.00"), "dismiss"))
	w.notify("old_4")
	equal(w, "open cases", w.text("SELECT count(*) FROM cases WHERE closed_at IS NULL"), "0")
	agent.sees("/cases?show=closed", "dismissed", "attached to an order")
}

func TestDismissingTheOtherKinds(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	dismiss := func(kind string) string {
		agent.sees(w.openCase(kind), "Dismiss", "Runbook")
		request := agent.onCase(w.openCase(kind), "dismiss")
		lead.approve(request)
		return request
	}
	w.Merchant.SetDown(true)
	no, _ := w.paid("u1", "task")
	w.pass(2 * time.Minute)
	dismiss("undelivered")
	w.is(no, "paid succeeded webhook:cancelled")

	no, _ = w.paidAfterCancel("u2")
	dismiss("paid_after_cancel")
	w.is(no, "closed succeeded")
	agent.sees("/orders/"+no, "Closed by decision")

	no, payment := w.paid("u3", "credits")
	w.notify(payment, "seller_id", "another")
	dismiss("mismatch")
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	lead.approve(agent.askRefund(no, "68"))
	dismiss("refund_failed")
	w.is(no, delivered)

	w.Alipay.SetHook(func(method, _ string) string {
		return map[string]string{refunding: w.Alipay.Reply(method, `{"code":"40004","sub_code":"ACQ.BUYER_NOT_EXIST"}`)}[method]
	})
	lead.approve(agent.askRefund(no, "68"))
	w.pass(40 * time.Second)
	request := dismiss("refund_unknown")
	equal(w, "right after an attempt", w.requestState(request), "approved outcome_unknown")
	w.pass(5 * time.Minute)
	w.is(no, delivered+" case:refund_failed")
	w.refunds(payment, "6800:failed 6800:failed")
	equal(w, "credits", w.credits("u3"), 1000)
}

func TestWorkingACase(t *testing.T) {
	w := newWorld(t)
	agent, colleague := w.staff("agent"), w.staff("agent2")
	w.staff("auditor")
	no, _ := w.paid("u1", "credits")
	equal(w, "opening with no note", agent.post("/orders/"+no+"/cases").Status, http.StatusBadRequest)
	together(times(3, func() { agent.post("/orders/"+no+"/cases", "note", "buyer is **upset**") })...)
	page := w.openCase("by_hand")
	agent.sees("/cases?show=mine", "Opened by hand #1")
	colleague.sees("/cases?show=mine", "No cases here")

	w.holds(colleague.post(page+"/take", "seen", "").Body, "agent@example.com has just taken this case")
	equal(w, "to an auditor", agent.post(page+"/hand-over", "owner", "auditor@example.com").Status, http.StatusBadRequest)
	agent.post(page+"/hand-over", "owner", colleague.Email)
	colleague.sees("/cases?show=mine&kind=by_hand", no)
	agent.post(page+"/take", "seen", colleague.Email)
	agent.post(page+"/notes", "note", "called back")
	agent.post(page+"/close", "note", "all well")
	equal(w, "closing twice", agent.post(page+"/close", "note", "x").Status, http.StatusConflict)
	story := []string{"buyer is upset", "handed over to agent2@example.com", "Case taken", "called back", "all well"}
	agent.sees(page, append(story, "Closed: finished")...)
	agent.sees("/orders/"+no, story...)
	equal(w, "the log", w.text("SELECT string_agg(action, ' ' ORDER BY id) FROM audit WHERE order_no <> '' AND outcome = 'done' AND action <> 'view-order'"),
		"open-case assign-case assign-case add-note close-case")
}

func TestQueuesCountAndPage(t *testing.T) {
	w := newWorld(t)
	_, payment := w.paying("u1", "credits")
	for i := range 60 {
		w.notify(payment, "out_trade_no", fmt.Sprint("X", i), "trade_no", fmt.Sprintf("T%02d", i))
		w.Clock.Set(w.Clock.Now().Add(time.Hour))
	}
	agent := w.staff("agent")
	agent.sees("/cases", "Unmatched notice 60 CNY 4,080.00 oldest 2 days ago")
	listed := agent.pages("/cases", "?kind=unmatched_notice&show=unowned")
	equal(w, "oldest first, each once", strings.Index(listed, ">T00<") < strings.Index(listed, ">T59<") && strings.Count(listed, `href="/cases/`) == 60, true)
}

func TestReissue(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	old, _ := w.expired("u1", "credits")
	agent.sees("/orders/" + old + "/actions/reissue")
	together(times(3, func() { agent.post("/orders/" + old + "/actions/reissue") })...)
	fresh := w.text("SELECT order_no FROM orders WHERE replaces = ?", old)
	agent.sees("/orders/"+old, "Replaced by "+fresh)
	agent.sees("/orders/"+fresh, "Replaces "+old, w.get(fresh).CheckoutURL)
	equal(w, "the link, to an auditor", strings.Contains(w.staff("auditor").get("/orders/"+fresh).Body, "/pay/"), false)
	w.ok(w.Alipay.Pay(w.checkout(fresh)))
	w.pass(0)
	equal(w, "orders", w.text("SELECT count(*) FROM orders"), "2")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestNotesAndRunbooks(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paidAfterCancel("u1")
	agent.post("/orders/"+no+"/notes", "note", "**打过电话** <script>x</script> ![a](https://evil.example/a.png) [b](javascript:x)")
	page := agent.get("/orders/" + no).Body
	w.holds(page, "<strong>打过电话</strong> &lt;script&gt;")
	equal(w, "an image or a script link", strings.Contains(page, `src="https`) || strings.Contains(page, "javascript:"), false)
	long := strings.Repeat("长", 4001)
	w.holds(agent.post("/orders/"+no+"/notes", "note", long).Body, "Note: Use at most 4,000", long)

	lead.post("/runbooks/paid_after_cancel", "en", "Ask **Finance** first.", "zh-CN", "先问财务。")
	agent.sees("/orders/"+no, "Ask Finance first.")
	w.holds(agent.get(w.openCase("paid_after_cancel")+"?lang=zh-CN").Body, "先问财务。")
	lead.post("/runbooks/paid_after_cancel", "en", "", "zh-CN", "先问财务。")
	lead.sees("/orders/"+no, "the product or their money")
	equal(w, "edits logged", w.text("SELECT count(*) FROM audit WHERE action = 'edit-runbook'"), "3")
	for _, kind := range order.CaseKinds {
		lead.sees("/runbooks/"+string(kind), "1.")
	}
}

func TestStaleRequestLeavesTheInboxByItself(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paying("u1", "credits")
	request := agent.act(no, "close", "reason", "asked")
	w.ok(w.Alipay.Pay(payment))
	w.pass(time.Minute)
	lead.sees("/approvals", "Nothing is waiting")
	lead.approve(request)
	equal(w, "request", w.requestState(request), "void order_paid")
}

func TestEachWrongPaymentKeepsAnOwner(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no := w.order("u1", "credits")
	for i, amount := range []string{"30.00", "38.00", "50.00"} {
		w.ok(w.Alipay.PayElsewhere(fmt.Sprint("X", i), amount, w.URL+"/callbacks/alipay"))
		lead.approve(agent.onCase(w.openCase("unmatched_notice"), "attach", "order_no", no))
	}
	lead.approve(agent.askRefund(no, "30", "payment", "X0"))
	agent.sees("/cases", "Mismatch 1 CNY 88.00")
	lead.approve(agent.act(no, "settle", "outcome", "deliver", "payment", "X2", "reason", "near enough"))
	agent.sees("/cases", "Paid twice 1 CNY 38.00")
}

func TestDismissingASideCaseEndsNoReview(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.expired("u1", "credits")
	w.ok(w.Alipay.PayLate(payment))
	equal(w, "refunding on a notice alone", agent.post("/orders/"+no+"/actions/refund", "amount", "20", "reason", "x").Status, http.StatusConflict)
	w.ok(w.Alipay.RefundInPortal(payment, "1.00"))
	lead.approve(agent.onCase(w.openCase("refunded_outside"), "dismiss"))
	w.pass(time.Minute)
	w.is(no, delivered)

	no, _ = w.paidAfterCancel("u2")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	lead.approve(agent.askRefund(no, "20"))
	equal(w, "dismissing during a refund", agent.post(w.openCase("paid_after_cancel")+"/actions/dismiss", "reason", "x").Status, http.StatusConflict)
}

func TestRefundsOfStrayMoneyFollowIt(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	w.ok(w.Alipay.PayElsewhere("X1", "68.00", w.URL+"/callbacks/alipay"))
	w.ok(w.Alipay.RefundInPortal("X1", "60.00"))
	w.notify("X1")
	agent.sees("/cases", "Unmatched notice 1 CNY 8.00")
	no := w.order("u1", "credits")
	lead.approve(agent.onCase(w.openCase("unmatched_notice"), "attach", "order_no", no))
	w.pass(0)
	w.is(no, delivered+" case:refunded_outside")
	equal(w, "amount_refunded", w.get(no).Refunded, 6000)
}

func TestDeliveringAfterAFailedRefundEndsThatCase(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paidAfterCancel("u1")
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	request := agent.settle(no, "refund")
	agent.sees("/cases", "Paid after cancel #1 Waiting for approval")
	agent.sees("/orders/"+no, "A request is waiting for a lead")
	lead.approve(request)
	lead.approve(agent.settle(no, "deliver"))
	w.pass(0)
	w.is(no, delivered)
}
