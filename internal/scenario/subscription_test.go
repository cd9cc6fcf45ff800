package scenario

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

const month = 30 * 24 * time.Hour

// subscribed is a subscription whose first payment has been made.
func (w *world) subscribed(user string) rig.Subscription {
	w.t.Helper()
	sub := must(w.Subscribe(w.ctx, user, "pro"))
	w.move(sub, sandbox.Sign)
	return sub
}

func (w *world) move(sub rig.Subscription, move sandbox.Move) {
	w.t.Helper()
	w.ok(w.Alipay.Change(sub.ID(), move))
	w.pass(time.Second)
}

// skip moves the clock in one jump, as if the workers had been stopped.
func (w *world) skip(d time.Duration) { w.Clock.Set(w.Clock.Now().Add(d)) }

// stands checks a subscription in a line: its state, the days that its user was given, and its orders with their open cases.
func (w *world) stands(sub rig.Subscription, want string) {
	w.t.Helper()
	equal(w, "subscription", w.text(`SELECT concat_ws(' ', state, CASE WHEN ending THEN 'ending' END, (SELECT coalesce(sum(days), 0) FROM ledger WHERE user_id = s.user_id) || 'd',
		(SELECT string_agg(concat_ws(':', state, amount, (SELECT string_agg(kind, ',') FROM cases WHERE order_id = o.id AND closed_at IS NULL)), ' ' ORDER BY id)
			FROM orders o WHERE subscription_no = s.subscription_no),
		(SELECT string_agg(kind, ',') FROM cases WHERE order_id IS NULL AND closed_at IS NULL)) FROM subscriptions s WHERE subscription_no = ?`, sub.No), want)
}

func (w *world) lastCharge(sub rig.Subscription) string {
	return w.text("SELECT order_no FROM orders WHERE subscription_no = ? ORDER BY id DESC LIMIT 1", sub.No)
}

func (w *world) refundedAtAlipay(sub rig.Subscription) (fen int64) {
	for _, no := range w.Alipay.Subscription(sub.ID()).Charges {
		fen += w.Alipay.Trade(no).Refunded()
	}
	return fen
}

func TestASubscriptionsLife(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	const body = `{"user_id":"u1","sku":"pro"}`
	together(times(8, func() {
		w.holds(w.api(http.MethodPost, "/subscriptions", body).Body, `"state":"pending","sign_url":"http`)
	})...)
	equal(w, "made at Alipay", w.Alipay.Subscriptions(), 1)
	w.product("plus", `"amount":19900,"membership_days":90`)
	w.posts("/subscriptions", `{"user_id":"u1","sku":"plus"}`, 409, "already_subscribed")
	w.posts("/subscriptions", `{"user_id":"u2","sku":"credits"}`, 400, "not_a_plan")
	w.product("dear", `"amount":99900,"membership_days":30`)
	w.posts("/subscriptions", `{"user_id":"u2","sku":"dear"}`, 409, "provider_refused", "INVALID_PARAMETER")

	w.Alipay.SetFaults(sandbox.Faults{Repeat: 3})
	sub := w.subscribed("u1")
	w.stands(sub, "active 30d paid:9900")
	w.posts("/subscriptions", body, 200, `"state":"active","sign_url":null`)
	w.product("pro", `"amount":12900,"credits":1,"membership_days":30`) // Subscribers keep the version that they signed for.
	w.skip(month)
	w.move(sub, sandbox.Renew)
	w.stands(sub, "active 60d paid:9900 paid:9900")
	equal(w, "credits", w.credits("u1"), 600)
	agent.sees("/orders/"+w.lastCharge(sub), "A subscription's charge, delivered", "renews for CNY 99.00", sub.No)
	w.posts("/orders/"+w.lastCharge(sub)+"/payments", pagePay, 409)

	w.skip(month + time.Minute)
	w.move(sub, sandbox.Fail)
	w.stands(sub, "past_due 60d paid:9900 paid:9900")
	w.answers(http.MethodGet, "/users/u1/balance", "", 200, `"member":true`, `"grace_until":"`)
	agent.sees(agent.sentTo("/search?q="+sub.ID()), "The renewal failed", "The same message again")
	w.pass(24 * time.Hour)
	w.move(sub, sandbox.Renew)
	w.move(sub, sandbox.Unsubscribe)
	w.stands(sub, "active ending 90d paid:9900 paid:9900 paid:9900")
	agent.sees("/users/u1", "will not be charged again")
	w.skip(month)
	w.move(sub, sandbox.Fail)
	w.pass(2 * time.Hour)
	w.stands(sub, "cancelled 90d paid:9900 paid:9900 paid:9900")
	w.answers(http.MethodGet, "/users/u1/balance", "", 200, `"grace_until":null,"member":false`)
	equal(w, "still watched", w.text("SELECT count(due_at) FROM subscriptions"), "0")
	agent.sees("/inbox", sub.No)

	var told []string
	for _, m := range w.Merchant.All("") {
		if w.fitsSchema("SubscriptionEvent", m.Body); strings.Contains(m.Body, sub.No) {
			told = append(told, regexp.MustCompile(`"state":"(\w+)"`).FindStringSubmatch(m.Body)[1])
		}
	}
	equal(w, "webhooks", strings.Join(told, " "), "active past_due active active cancelled")
}

func TestMissedMessagesAreRecoveredByQuery(t *testing.T) {
	w := newWorld(t)
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	sub := w.subscribed("u1")
	w.pass(10 * time.Second)
	w.stands(sub, "active 30d paid:9900")
	w.pass(month)
	w.move(sub, sandbox.Renew)
	w.pass(time.Minute)
	w.stands(sub, "active 60d paid:9900 paid:9900")
	for _, move := range []sandbox.Move{sandbox.Renew, sandbox.Renew, sandbox.EndWithRefund} {
		w.skip(month - time.Hour)
		w.ok(w.Alipay.Change(sub.ID(), move))
	}
	w.pass(time.Minute)
	w.stands(sub, "cancelled 120d paid:9900 paid:9900 paid:9900 paid:9900:refunded_outside")
	equal(w, "refunded", w.get(w.lastCharge(sub)).Refunded, 4950)
}

func TestLateMessagesChangeNothing(t *testing.T) {
	w := newWorld(t)
	sub := w.subscribed("u1")
	w.skip(month)
	w.Alipay.SetFaults(sandbox.Faults{Reorder: true, Busy: true})
	w.move(sub, sandbox.Fail)
	w.skip(time.Hour)
	w.move(sub, sandbox.Renew)
	w.stands(sub, "active 60d paid:9900 paid:9900")
	w.move(sub, sandbox.Renew)
	w.skip(time.Minute)
	w.move(sub, sandbox.Fail)
	w.move(sub, sandbox.Fail)
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(time.Hour)
	w.stands(sub, "cancelled 90d paid:9900 paid:9900 paid:9900")
}

func TestAPeriodWithNoChargeBecomesACase(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	const listing = "alipay.trade.subscription.payment.query"
	list := `{"code":"40006","msg":"Insufficient Permissions"}`
	w.Alipay.SetHook(func(method, _ string) string {
		if method == listing {
			return w.Alipay.Reply(listing, list)
		}
		return ""
	})
	sub := w.subscribed("u1")
	w.pass(7 * time.Hour)
	w.stands(sub, "active 30d paid:9900")
	w.skip(month)
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.move(sub, sandbox.Renew)
	w.pass(time.Hour)
	w.stands(sub, "active 30d paid:9900 subscription_unconfirmed")
	agent.sees("/subscriptions/"+sub.No, "Not confirmed by Alipay", "has not named the charge")
	agent.sees(w.openCase("subscription_unconfirmed"), "Open the subscription")

	// A status that we do not know is confirmed by a query of the trade.
	trade := w.Alipay.Trade(w.Alipay.Subscription(sub.ID()).Charges[1])
	list = fmt.Sprintf(`{"code":"10000","payment_details":[{"trade_no":%q,"total_amount":"99.00","pay_type":"subscription_cycle","pay_status":"S"}]}`, trade.TradeNo)
	agent.post("/subscriptions/" + sub.No + "/actions/requery-subscription")
	w.pass(0)
	w.stands(sub, "active 60d paid:9900 paid:9900")
}

func TestASignUpWhoseReplyIsLost(t *testing.T) {
	w := newWorld(t)
	const body = `{"user_id":"u1","sku":"pro"}`
	w.Alipay.SetFaults(sandbox.Faults{LoseSaleReply: true})
	w.posts("/subscriptions", body, 503, "signup_unknown")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.posts("/subscriptions", body, 503)
	equal(w, "made while unknown", w.Alipay.Calls("alipay.trade.subscription.create"), 1)
	w.Alipay.SetFaults(sandbox.Faults{})
	unsigned := must(w.Subscribe(w.ctx, "u1", "pro"))
	w.pass(20 * time.Minute)
	w.stands(unsigned, "expired 0d")
	w.stands(w.subscribed("u1"), "active 30d paid:9900")
	equal(w, "customers", w.Alipay.Calls("alipay.trade.customer.create"), 1)
}

func TestCancellingNeverRefunds(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	cancel := func(sub rig.Subscription, body string, status int) {
		t.Helper()
		w.posts("/subscriptions/"+sub.No+"/cancel", body, status)
	}
	later, grace, busy, staffs := w.subscribed("u1"), w.subscribed("u2"), w.subscribed("u3"), w.subscribed("u4")
	cancel(later, `{"when":"never"}`, 400)
	cancel(later, "", 200)
	w.stands(later, "active ending 30d paid:9900")
	w.move(later, sandbox.Resume)
	w.stands(later, "active 30d paid:9900")
	cancel(later, `{"when":"now"}`, 200)
	cancel(later, `{"when":"now"}`, 200)
	w.stands(later, "cancelled 30d paid:9900")

	// The buyer pays between our query and our cancellation.
	w.move(grace, sandbox.Fail)
	var once sync.Once
	w.Alipay.SetHook(func(method, _ string) string {
		if method == "alipay.trade.subscription.modify" {
			once.Do(func() { _ = w.Alipay.Change(grace.ID(), sandbox.Renew) })
		}
		return ""
	})
	cancel(grace, `{"when":"now"}`, 202)
	w.pass(time.Minute)
	w.stands(grace, "cancelled 60d paid:9900 paid:9900")

	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	cancel(busy, `{}`, 202)
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(time.Minute)
	w.stands(busy, "active ending 30d paid:9900")

	form := "/subscriptions/" + staffs.No + "/actions/cancel-subscription"
	agent.sees(form, "Nothing is refunded")
	_, id, _ := strings.Cut(agent.post(form, "when", "now", "reason", "buyer asked").Header.Get("Location"), "request=")
	w.pass(time.Second)
	w.stands(staffs, "active 30d paid:9900")
	lead.sees("/approvals/"+id, "Cancel the subscription at once", staffs.No)
	lead.approve("/approvals/" + id)
	w.pass(time.Second)
	w.stands(staffs, "cancelled 30d paid:9900")
	agent.sees("/subscriptions/"+staffs.No, "Asked to end at once, with no refund", "buyer asked", "The membership is paid until")

	abandoned := must(w.Subscribe(w.ctx, "u5", "pro"))
	cancel(abandoned, "", 200)
	w.stands(abandoned, "expired 0d")
	w.move(abandoned, sandbox.Sign)
	w.stands(abandoned, "active ending 30d paid:9900")
	for _, sub := range []rig.Subscription{later, grace, busy, staffs, abandoned} {
		equal(w, "refunded", w.refundedAtAlipay(sub), 0)
	}
}

func TestRefundsOfACharge(t *testing.T) {
	for name, faults := range map[string]sandbox.Faults{"plain": {}, "no message": {Drop: true}, "no reply": {LoseRefundReply: true}, "neither": {Drop: true, LoseRefundReply: true}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			agent, lead := w.staff("agent"), w.staff("lead")
			sub := w.subscribed("u1")
			no := w.lastCharge(sub)
			request := agent.askRefund(no, "33.00")
			lead.sees(request, "does not cancel subscription "+sub.No)
			w.Alipay.SetFaults(faults)
			lead.approve(request)
			w.Alipay.SetFaults(sandbox.Faults{})
			w.pass(time.Hour)
			w.stands(sub, "active 20d paid:9900")
			equal(w, "at Alipay", w.refundedAtAlipay(sub), 3300)
			equal(w, "here", w.get(no).Refunded, 3300)
			w.move(sub, sandbox.Penalty)
			w.stands(sub, "active 20d paid:9900:refunded_outside")
			equal(w, "after the penalty", w.get(no).Refunded, 9900)
		})
	}
}

func TestChangesOfPlanAtAlipay(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	sub := w.subscribed("u1")
	end := w.text("SELECT period_end FROM subscriptions")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	w.move(sub, sandbox.Downgrade)
	w.stands(sub, "active 30d paid:9900")
	equal(w, "the period", w.text("SELECT period_end FROM subscriptions"), end)
	agent.sees("/subscriptions/"+sub.No, "A plan of CNY 49.50 is booked for the next period; no money moved", "renews for CNY 49.50", "the latest charge was CNY 99.00 on")
	w.Alipay.SetFaults(sandbox.Faults{})
	w.skip(month)
	w.move(sub, sandbox.Renew)
	w.move(sub, sandbox.Upgrade)
	w.stands(sub, "active 60d paid:9900 paid:4950:plan_changed paid:2475:plan_changed")
	equal(w, "credits", w.credits("u1"), 300)
	agent.sees("/orders/"+w.lastCharge(sub), "Charged for a changed plan")
}

func TestMessagesThatAreNotWhatTheySeem(t *testing.T) {
	w := newWorld(t)
	sub := w.subscribed("u1")
	message := func(id, trade, fen string, more ...string) url.Values {
		fields := url.Values{
			"change_type": {"period_extend"}, "change_date": {"2020-01-01 00:00:00"}, "trade_no": {trade}, "pay_amount": {fen},
			"subscription": {`{"subscription_id":"` + id + `","subscription_status":"ACTIVE"}`},
		}
		for pair := range slices.Chunk(more, 2) {
			fields.Set(pair[0], pair[1])
		}
		return fields
	}
	equal(w, "forged", w.post(strings.Replace(w.Alipay.Sign(message(sub.ID(), "T1", "9900")), "T1", "T2", 1)), false)
	for _, fields := range []url.Values{
		message(sub.ID(), "T3", "1"), message(sub.ID(), "T4", "9900", "change_type", "item_downgrade"), message(sub.ID(), "T5", "9900", "change_type", "new_kind"),
		message(sub.ID(), "T6", "9900", "app_id", "another"), message("unknown", "T7", "9900"),
	} {
		equal(w, fields.Encode(), w.post(w.Alipay.Sign(fields)), true)
	}
	equal(w, "signed without its empty field", w.post(w.Alipay.Sign(message(sub.ID(), "T8", "9900"))+"&refund="), true)
	w.pass(time.Hour)
	w.stands(sub, "active 60d paid:9900 closed:9900:mismatch paid:9900 unmatched_notice,unmatched_notice")
}

func TestABillFindsAChargeFirst(t *testing.T) {
	w := newWorld(t)
	lead := w.staff("lead")
	sub := w.subscribed("u1")
	w.skip(month)
	day := w.tomorrowAt("10:00:00")
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.ok(w.Alipay.Change(sub.ID(), sandbox.Renew))
	w.exec("UPDATE subscriptions SET due_at = ?", w.Clock.Now().Add(3*24*time.Hour))
	w.tomorrowAt("10:00:00")
	lead.reconcile("alipay", sandbox.GBK(w.Alipay.Bill(day).Text()))
	w.pass(time.Minute)
	w.stands(sub, "active 30d paid:9900 unmatched_notice")
	w.pass(3 * 24 * time.Hour)
	w.stands(sub, "active 60d paid:9900 paid:9900")
}

func TestAMissedChargeStaysInItsCase(t *testing.T) {
	w := newWorld(t)
	w.answerCalls("alipay.trade.subscription.payment.query", `{"code":"40006"}`)
	sub := w.subscribed("u1")
	w.skip(month)
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.move(sub, sandbox.Renew)
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(time.Hour)
	w.answers(http.MethodGet, "/users/u1/balance", "", 200, `"member":true`)
	w.skip(month)
	w.move(sub, sandbox.Renew)
	w.posts("/subscriptions/"+sub.No+"/cancel", `{"when":"now"}`, 200)
	w.pass(48 * time.Hour)
	w.stands(sub, "cancelled 60d paid:9900 paid:9900 subscription_unconfirmed")
}

func TestRefundingAnOldPeriodKeepsTheCurrentOne(t *testing.T) {
	w := newWorld(t)
	sub := w.subscribed("u1")
	first := w.lastCharge(sub)
	w.skip(month)
	w.move(sub, sandbox.Renew)
	w.staff("lead").approve(w.staff("agent").askRefund(first, "99.00"))
	w.pass(time.Minute)
	w.stands(sub, "active 60d paid:9900 paid:9900")
	equal(w, "refunded", w.refundedAtAlipay(sub), 9900)
}

func TestACancellationThatWasUndoneUnheardIsMadeAgain(t *testing.T) {
	w := newWorld(t)
	sub := w.subscribed("u1")
	w.move(sub, sandbox.Unsubscribe)
	w.Alipay.SetFaults(sandbox.Faults{Drop: true})
	w.move(sub, sandbox.Resume)
	w.posts("/subscriptions/"+sub.No+"/cancel", "", 200)
	equal(w, "ending at Alipay", w.Alipay.Subscription(sub.ID()).Ending, true)
}
