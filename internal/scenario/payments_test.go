package scenario

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

const delivered = "paid succeeded credits:delivered"

func TestRacingConfirmations(t *testing.T) {
	w := newWorld(t)
	servers := []string{w.anotherServer(), w.anotherServer()}
	agent := w.staff("agent")
	no, payment := w.paying("u1", "pro")
	w.payQuietly(payment)
	notice := w.notice(payment)

	steps := []func(){
		func() { agent.act(no, "requery") },
		func() { must(rig.Do(w.ctx, nil, http.MethodGet, w.get(no).CheckoutURL+"/return", "")) },
	}
	for i := range 20 {
		steps = append(steps, func() { equal(w, "acknowledged", w.Alipay.Post(servers[i%2]+"/callbacks/alipay", notice), true) })
	}
	together(steps...)
	w.eventually("delivery", func() bool { return w.story(no) == delivered+" membership:delivered" })
	equal(w, "ledger", w.text("SELECT string_agg(credits || '/' || days, ' ' ORDER BY days) FROM ledger"), "300/0 0/30")
	equal(w, "notices kept", w.text("SELECT count(*) FROM events WHERE source = 'notice'"), "20")
}

func TestLostNoticeIsFoundByTheWorkers(t *testing.T) {
	w := newWorld(t)
	w.anotherServer()
	no, payment := w.paying("u1", "credits")
	w.payQuietly(payment)
	w.eventually("delivery", func() bool { return w.story(no) == delivered })
	w.staff("agent").sees("/orders/"+no, "found by query: no valid notice had come", "Paid and delivered")
}

func TestLostNoticeIsFoundWithin30SecondsInTheFirstMinutes(t *testing.T) {
	w := newWorld(t)
	for _, paysAfter := range []time.Duration{18 * time.Second, 65 * time.Second, 2 * time.Minute} {
		no, payment := w.paying("u1", "credits")
		w.pass(paysAfter)
		w.payQuietly(payment)
		w.pass(30 * time.Second)
		w.is(no, delivered)
	}
}

func TestNoticeThatOvertakesAnAnswer(t *testing.T) {
	w := newWorld(t)
	for _, answer := range []string{`"code":"10000","trade_status":"WAIT_BUYER_PAY","total_amount":"68.00"`, `"code":"20000"`} {
		no, payment := w.paying("u1", "credits")
		w.Alipay.SetHook(func(method, _ string) string {
			w.ok(w.Alipay.Pay(payment))
			return w.Alipay.Reply(method, fmt.Sprintf(`{%s,"out_trade_no":%q}`, answer, payment))
		})
		w.pass(time.Hour)
		w.is(no, delivered)
	}
	equal(w, "credits", w.credits("u1"), 2000)
	equal(w, "queries", w.Alipay.Calls(query), 2)
}

func TestEveryOrderingOfNoticesEndsPaidOnce(t *testing.T) {
	w := newWorld(t)
	for i, ordering := range []string{"cwp", "cpw", "wcp", "wpc", "pcw", "pwc"} {
		user := fmt.Sprint("u", i)
		no, first := w.paying(user, "credits")
		w.Alipay.SetFaults(sandbox.Faults{Drop: true})
		w.ok(w.Alipay.Abandon(first))
		w.pass(3 * time.Second)
		w.is(no, "failed closed")
		second := w.checkout(no)
		w.payQuietly(second)
		for _, step := range ordering {
			switch step {
			case 'c':
				w.notify(first, "trade_status", "TRADE_CLOSED")
			case 'w':
				w.notify(second, "trade_status", "WAIT_BUYER_PAY")
			default:
				w.notify(second)
			}
		}
		w.pass(time.Minute)
		w.is(no, "paid closed succeeded credits:delivered")
		equal(w, ordering, w.credits(user), 1000)
	}
}

func TestSandboxRepeatsDelaysAndReorders(t *testing.T) {
	w := newWorld(t)
	first, firstPayment := w.paying("u1", "credits")
	_, secondPayment := w.paying("u2", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Reorder: true, Repeat: 2})
	w.ok(w.Alipay.Pay(firstPayment))
	w.is(first, "paying processing")
	w.ok(w.Alipay.Pay(secondPayment))
	equal(w, "arrivals", w.text("SELECT string_agg(user_id, ' ' ORDER BY e.id) FROM events e JOIN orders o ON o.id = order_id WHERE source = 'notice'"), "u2 u2 u2 u1")

	delayed, payment := w.paying("u3", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Delay: 300 * time.Millisecond})
	w.ok(w.Alipay.Pay(payment))
	w.eventually("the delayed notice", func() bool { return w.get(delayed).State == "paid" })
}

func TestAbandonedOrdersCloseWithoutACase(t *testing.T) {
	w := newWorld(t)
	untouched := w.order("u1", "credits")
	unopened, _ := w.paying("u2", "credits")
	waiting, payment := w.paying("u3", "credits", `"expires_in":5`)
	w.ok(w.Alipay.LogIn(payment))

	w.pass(6 * time.Second)
	w.is(waiting, "closed closed")
	equal(w, "at Alipay", w.Alipay.Trade(payment).Status, "TRADE_CLOSED")
	w.pass(15 * time.Minute)
	w.is(untouched, "closed")
	w.is(unopened, "paying processing") // The link may work a little longer than our clock says.
	w.pass(order.NotFoundMargin)
	w.is(unopened, "closed closed")
	w.staff("agent").sees("/orders/"+unopened, "Never paid: the order expired", "The provider has no trade for it yet × ")
}

func TestExpiryQueriesFirst(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits", `"expires_in":600`)
	w.pass(598 * time.Second)
	w.payQuietly(payment)
	w.pass(time.Minute)
	w.is(no, delivered)
}

// expired is an order that closed because Alipay had never heard of its payment.
func (w *world) expired(user, sku string) (orderNo, paymentNo string) {
	w.t.Helper()
	orderNo, paymentNo = w.paying(user, sku, `"expires_in":1`)
	w.pass(2 * time.Minute)
	w.is(orderNo, "closed closed")
	return orderNo, paymentNo
}

func TestPaidAfterExpiry(t *testing.T) {
	w := newWorld(t)
	no, payment := w.expired("u1", "credits")
	replacement, unpaid := w.paying("u1", "credits")
	w.ok(w.Alipay.LogIn(unpaid))
	equal(w, "replaces", w.get(replacement).Replaces, no)

	w.ok(w.Alipay.PayLate(payment))
	w.notify(payment)
	w.is(no, "review succeeded")
	w.staff("agent").sees("/orders/"+no, "Paid late", replacement)
	w.pass(0)
	w.is(no, delivered)
	w.is(replacement, "closed closed")
	equal(w, "the replacement at Alipay", w.Alipay.Trade(unpaid).Status, "TRADE_CLOSED")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestLateNoticeThatNoQueryConfirmsIsNeverDelivered(t *testing.T) {
	w := newWorld(t)
	no, payment := w.expired("u1", "credits")
	w.notify(payment)
	w.pass(48 * time.Hour)
	w.is(no, "review succeeded case:outcome_overdue")
}

func TestPaidAfterCancel(t *testing.T) {
	w := newWorld(t)
	lead := w.staff("lead")
	for _, notified := range []bool{true, false} {
		no, payment := w.paying("u1", "credits", fmt.Sprintf(`"order_no":"%t"`, notified))
		lead.act(no, "close", "reason", "the buyer asked")
		w.is(no, "closed processing")
		w.Alipay.SetFaults(sandbox.Faults{Drop: !notified})
		w.ok(w.Alipay.Pay(payment))
		w.pass(time.Hour)
		lead.act(no, "requery")
		w.is(no, "review succeeded case:paid_after_cancel")
		lead.sees("/orders/"+no, "Paid after it was cancelled", "Open case: Paid after cancel")
	}
	equal(w, "credits", w.credits("u1"), 0)
}

func TestPaidTwice(t *testing.T) {
	w := newWorld(t)
	old, oldPayment := w.expired("u1", "pro")
	replacement, _ := w.paid("u1", "pro")
	w.ok(w.Alipay.PayLate(oldPayment))
	w.pass(time.Hour)
	w.is(replacement, delivered+" membership:delivered")
	w.is(old, "review succeeded case:paid_twice")
	equal(w, "at stake", w.text("SELECT sum(amount) FROM cases"), "9900")
	equal(w, "credits", w.credits("u1"), 300)
	w.staff("agent").sees("/orders/"+old, "Paid twice")

	repeat, _ := w.paid("u1", "pro", `"order_no":"repeat"`)
	w.is(repeat, delivered+" membership:delivered")
}

func TestBothOrdersOfAChainPaidAtOnce(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	for i := range 5 {
		user := fmt.Sprint("u", i)
		old, oldPayment := w.expired(user, "credits")
		_, newPayment := w.paying(user, "credits")
		w.ok(w.Alipay.PayLate(oldPayment))
		together(func() { agent.act(old, "requery") }, func() { w.ok(w.Alipay.Pay(newPayment)) })
		w.pass(time.Minute)
		equal(w, "credits", w.credits(user), 1000)
	}
	equal(w, "cases", w.text("SELECT count(*) FROM cases WHERE kind = 'paid_twice'"), "5")
}

func TestSecondPaymentOfAPaidOrder(t *testing.T) {
	w := newWorld(t)
	no, first := w.paying("u1", "credits")
	w.ok(w.Alipay.Abandon(first))
	w.ok(w.Alipay.Pay(w.checkout(no)))
	w.ok(w.Alipay.PayLate(first))
	w.pass(time.Minute)
	w.is(no, "paid succeeded succeeded credits:delivered case:paid_twice")
	equal(w, "credits", w.credits("u1"), 1000)
	w.staff("agent").sees("/orders/"+no, "Paid twice, delivered once")
}

func TestCloseRacesPayment(t *testing.T) {
	w := newWorld(t)
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.Alipay.SetHook(func(method, payment string) string {
		if method == closing {
			w.ok(w.Alipay.Pay(payment))
		}
		return ""
	})
	lead := w.staff("lead")
	for _, closeIt := range []func(no string){
		func(no string) {
			equal(w, "status", w.api(http.MethodPost, "/orders/"+no+"/close", "").Status, http.StatusConflict)
		},
		func(no string) {
			equal(w, "request", w.requestState(lead.act(no, "close", "reason", "x")), "void order_paid")
		},
		func(string) { w.pass(6 * time.Second) },
	} {
		no, payment := w.paying("u1", "credits", `"expires_in":5`)
		w.ok(w.Alipay.LogIn(payment))
		closeIt(no)
		w.pass(0)
		w.is(no, delivered)
	}
}

func TestMisreadRepliesChangeNothing(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no, payment := w.paying("u1", "credits", `"expires_in":1`)
	paid := fmt.Sprintf(`{"code":"10000","out_trade_no":%q,"trade_no":"T1","trade_status":"TRADE_SUCCESS","total_amount":"68.00"}`, payment)
	w.Clock.Set(time.Now().Add(time.Hour)) // Long expired, so any "not found" that was believed would close it.
	for _, body := range []string{
		w.Alipay.Reply(query, strings.Replace(paid, "TRADE_SUCCESS", "WAIT_BUYER_PAY", 1)),
		w.Alipay.Reply(query, strings.Replace(paid, "TRADE_SUCCESS", "TRADE_PENDING", 1)),
		w.Alipay.Reply(query, strings.Replace(paid, payment, "ANOTHER", 1)),
		w.Alipay.Reply(query, strings.Replace(paid, "68.00", "", 1)),
		w.Alipay.Reply(query, "{}"),
		w.Alipay.Reply(closing, paid),
		strings.Replace(w.Alipay.Reply(query, strings.Replace(paid, "TRADE_SUCCESS", "WAIT_BUYER_PAY", 1)), "WAIT_BUYER_PAY", "TRADE_SUCCESS", 1),
		`{"alipay_trade_query_response":` + paid + `}`,
		`{"alipay_trade_query_response":{"code":"40004","sub_code":"ACQ.TRADE_NOT_EXIST"}}`,
		`{"error_response":{"code":"40004","sub_code":"ACQ.TRADE_NOT_EXIST\u0000"}}`,
		"{}", "null", "<html>\xff\x00</html>",
	} {
		w.Alipay.SetHook(func(_, _ string) string { return body })
		agent.act(no, "requery")
		w.is(no, "paying processing")
	}
	equal(w, "close", w.api(http.MethodPost, "/orders/"+no+"/close", "").Status, http.StatusServiceUnavailable)
	agent.sees("/orders/"+no, "Query gave no usable answer × 12", "it is not a JSON object")
}

func TestUnknownAnswersBecomeACaseThatHeals(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no, payment := w.paying("u1", "credits")
	w.payQuietly(payment)
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.pass(7 * 24 * time.Hour)
	w.is(no, "review unknown case:outcome_overdue")
	equal(w, "queries made", w.Alipay.Calls(query), 24)
	equal(w, "queries recorded", w.text("SELECT count(*) FROM events WHERE source = 'query' AND code = 'isp.unknow-error'"), "24")
	agent.sees("/orders/"+no, "queries are failing", "must not pay again")

	w.Alipay.SetFaults(sandbox.Faults{})
	equal(w, "request", w.requestState(agent.act(no, "requery")), "done query_paid")
	w.pass(0)
	w.is(no, delivered)
}

func TestCloseThatKeepsFailingBecomesACase(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits", `"expires_in":1`)
	w.Alipay.SetHook(func(method, _ string) string {
		return w.Alipay.Reply(query, fmt.Sprintf(`{"code":"10000","out_trade_no":%q,"trade_status":"WAIT_BUYER_PAY","asked":%q}`, payment, method))
	})
	w.pass(7 * 24 * time.Hour)
	w.is(no, "review unknown case:outcome_overdue")
}

func TestProviderTimeoutIsUnknown(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no, _ := w.paying("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Timeout: true})
	equal(w, "request", w.requestState(agent.act(no, "requery")), "failed query_unknown")
	w.is(no, "paying processing")
	agent.sees("/orders/"+no, "timed out")
}

func TestSignedNoticesThatAreNotWhatTheySeem(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	for i, c := range []struct {
		changes     []string
		kind, shown string
	}{
		{[]string{"refund_fee", "10.00"}, "refunded_outside", "Refund made outside"},
		{[]string{"out_biz_no", "R1"}, "refunded_outside", "Refund made outside"},
		{[]string{"gmt_refund", "2027-01-01 10:00:00.123"}, "refunded_outside", "Refund made outside"},
		{[]string{"seller_id", "2088999"}, "mismatch", "another app or seller"},
		{[]string{"app_id", "9021999"}, "mismatch", "another app or seller"},
		{[]string{"total_amount", "0.68"}, "mismatch", "It says CNY 0.68; the order is CNY 68.00"},
		{[]string{"total_amount", "68.005"}, "mismatch", "the amount does not match"},
		{[]string{"trans_currency", "USD"}, "mismatch", "the currency does not match"},
	} {
		no, payment := w.paying(fmt.Sprint("u", i), "credits")
		w.notify(payment, c.changes...)
		w.pass(time.Second)
		w.is(no, "paying processing case:"+c.kind)
		agent.sees("/orders/"+no, c.shown, c.changes[0]+"="+c.changes[1])
	}

	no, payment := w.paying("other", "credits")
	w.exec("UPDATE payments SET provider = 'swedbank' WHERE payment_no = ?", payment)
	w.notify(payment)
	w.is(no, "paying processing case:mismatch")

	for range 2 {
		w.notify(payment, "out_trade_no", "NOT_OURS", "trade_no", "2027000011")
	}
	agent.sees(agent.search("2027000011"), "Unmatched notice", "CNY 68.00", "NOT_OURS")
	equal(w, "unmatched cases", w.text("SELECT count(*) FROM cases WHERE order_id IS NULL"), "1")
	equal(w, "deliveries", w.text("SELECT count(*) FROM deliveries"), "0")
}

func TestPaymentThatWasAlreadyRefundedIsNotDelivered(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	w.notify(payment, "trade_status", "TRADE_CLOSED", "refund_fee", "68.00", "out_biz_no", "R1")
	w.notify(payment)
	w.pass(time.Minute)
	w.is(no, "closed succeeded case:refunded_outside")
	equal(w, "amount_refunded", w.get(no).Refunded, 6800)
}

func TestNoticesAsAlipayMaySendThem(t *testing.T) {
	w := newWorld(t)
	for _, changes := range [][]string{
		{"refund_fee", "0.00"}, {"trade_status", "TRADE_FINISHED"}, {"receipt_amount", "60.00", "buyer_pay_amount", "0.00"},
		{"subject", "a+b %2B ", "body", "", "new_field", "1"}, {"charset", "GBK", "subject", "\xbb\xfd\xb7\xd6"}, {"total_amount", "68"},
	} {
		no, payment := w.paying("u1", "credits")
		w.notify(payment, changes...)
		w.pass(0)
		w.is(no, delivered)
	}
	if stored := w.text("SELECT string_agg(detail::text, '') FROM events"); strings.Contains(stored, "buy***") || strings.Contains(stored, "sign=") {
		t.Errorf("the digests are not redacted: %s", stored)
	}
}

func TestUnverifiedNoticesAreRefused(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	good := w.notice(payment)
	unsigned, _, _ := strings.Cut(good, "&sign=")
	browserReturn := w.Alipay.Sign(url.Values{"out_trade_no": {payment}, "total_amount": {"68.00"}, "app_id": {sandbox.AppID}})
	for _, body := range []string{
		"", "%zz", unsigned, strings.Replace(good, "68.00", "68.01", 1), good + "&extra=1", good + "&total_amount=68.00",
		browserReturn, good + strings.Repeat("&a", 40_000),
	} {
		reply := must(rig.Do(w.ctx, nil, http.MethodPost, w.URL+"/callbacks/alipay?"+good, body))
		if reply.Status/100 != 4 || reply.Body != "fail" {
			t.Errorf("%.40q: got %d %q", body, reply.Status, reply.Body)
		}
	}
	w.is(no, "paying processing")
}

func TestNoticeIsNotAcknowledgedUnlessCommitted(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	for _, failingAt := range []string{"COMMIT", "save_order", "add_job", "lock_chain"} {
		w.proxy.CutAt(failingAt)
		equal(w, "acknowledged when cut at "+failingAt, w.post(w.notice(payment)), false)
		w.proxy.CutAt("")
		w.is(no, "paying processing")
	}
	w.notify(payment)
	w.pass(0)
	w.is(no, delivered)
}

func TestPaymentOfAnotherMerchantAccountIsNeverClosed(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	w.exec("UPDATE payments SET account = 'old/account' WHERE payment_no = ?", payment)
	w.pass(time.Hour)
	w.is(no, "review unknown case:outcome_overdue")
	equal(w, "queries sent", w.Alipay.Calls(query), 0)
}

func TestOrderMadeWhileTheExpiredOneIsUnknownReplacesIt(t *testing.T) {
	w := newWorld(t)
	old, payment := w.paying("u1", "credits", `"order_no":"A"`)
	w.payQuietly(payment)
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.pass(20 * time.Minute)
	w.paid("u1", "credits", `"order_no":"B"`)
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(5 * time.Hour)
	w.is(old, "review succeeded case:paid_twice")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestOldNoticeDoesNotOverrideANewerQuery(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Alipay.Abandon(payment)) // To a query, a trade that was paid and refunded looks the same.
	w.pass(time.Minute)
	w.notify(payment)
	w.pass(time.Hour)
	w.is(no, "closed succeeded case:refunded_outside")
}

func TestRefundNoticeLeadsToALostLatePayment(t *testing.T) {
	w := newWorld(t)
	no, payment := w.expired("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Alipay.PayLate(payment))
	w.notify(payment, "refund_fee", "1.00")
	w.pass(time.Minute)
	w.is(no, delivered+" case:refunded_outside")
}

func TestFullRefundOutsideCancelsWhatIsUndelivered(t *testing.T) {
	w := newWorld(t)
	w.Merchant.SetDown(true)
	no, payment := w.paid("u1", "task")
	w.notify(payment, "trade_status", "TRADE_CLOSED", "refund_fee", "80.00")
	w.Merchant.SetDown(false)
	w.pass(time.Hour)
	w.is(no, "paid succeeded webhook:cancelled case:refunded_outside")
}

func TestClosingAnOverdueOrderCancelsIt(t *testing.T) {
	w := newWorld(t)
	no, _ := w.paying("u1", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.pass(time.Hour)
	w.Alipay.SetFaults(sandbox.Faults{})
	equal(w, "request", w.requestState(w.staff("lead").act(no, "close", "reason", "x")), "done closed")
	equal(w, "reason", w.get(no).Reason, "cancelled")
}
