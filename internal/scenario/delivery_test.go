package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/jobs"
)

func TestWebhookIsRetriedUnderOneIDAndNeverCharges(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	w.Merchant.SetDown(true)
	no, _ := w.paid("u1", "task")
	w.is(no, "paid succeeded webhook:pending")
	agent.sees("/orders/"+no, "Paid, delivery failed", "HTTP 503", "Next automatic attempt")
	w.pass(2 * time.Minute)
	w.is(no, "paid succeeded webhook:failed case:undelivered")
	equal(w, "a retry that fails", w.requestState(agent.act(no, "retry-fulfillment")), "failed delivery_failed")
	w.pass(10 * 24 * time.Hour)
	agent.sees("/orders/"+no, "No automatic attempts are left")

	w.Merchant.SetDown(false)
	together(times(5, func() { agent.post("/orders/" + no + "/actions/retry-fulfillment") })...)
	w.is(no, "paid succeeded webhook:delivered")
	messages := w.Merchant.Messages(no)
	equal(w, "attempts: 11 automatic and 2 by hand", len(messages), 13)
	for _, m := range messages {
		if m.ID != messages[0].ID || m.Body != messages[0].Body || m.Type != "order.fulfill" {
			t.Errorf("attempts differ: %+v and %+v", m, messages[0])
		}
	}
	equal(w, "a retry of what is delivered", agent.post("/orders/"+no+"/actions/retry-fulfillment").Status, http.StatusConflict)
}

func TestWebhookKeepsItsIDAfterARestore(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paid("u1", "task")
	w.exec("DELETE FROM deliveries; UPDATE payments SET state = 'processing', paid_at = NULL; UPDATE orders SET state = 'paying', paid_by = '', paid_at = NULL")
	w.notify(payment)
	w.pass(time.Second)
	messages := w.Merchant.Messages(no)
	equal(w, "attempts", len(messages), 2)
	equal(w, "the second id", messages[1].ID, messages[0].ID)
}

func TestFailedDeliveryHealsWhenTheReceiverIsBack(t *testing.T) {
	w := newWorld(t)
	w.Merchant.SetDown(true)
	no, _ := w.paid("u1", "task")
	w.pass(20 * time.Minute)
	w.Merchant.SetDown(false)
	w.pass(time.Hour)
	w.is(no, "paid succeeded webhook:delivered")
}

func TestMembershipExtendsOrStartsAfresh(t *testing.T) {
	w := newWorld(t)
	daysLeft := func() int {
		var balance struct {
			MemberUntil time.Time `json:"member_until"`
		}
		w.ok(w.Call(w.ctx, http.MethodGet, "/users/u1/balance", "", &balance))
		return int(balance.MemberUntil.Sub(w.Clock.Now()).Round(24*time.Hour).Hours() / 24)
	}
	w.paid("u1", "pro")
	w.pass(10 * 24 * time.Hour)
	w.paid("u1", "pro")
	equal(w, "days after a renewal", daysLeft(), 50)
	w.pass(100 * 24 * time.Hour)
	w.paid("u1", "pro")
	equal(w, "days after a lapse", daysLeft(), 30)
	w.staff("agent").sees("/users/u1", "900", "+30 days", "Purchase")
}

func TestLostJobsAreQueuedAgain(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	w.ok(w.Alipay.Pay(payment))
	w.exec("DELETE FROM river_job")
	w.pass(time.Second)
	w.is(no, "paid succeeded credits:pending")
	w.pass(time.Minute)
	w.is(no, delivered)
}

func TestPoisonedQueue(t *testing.T) {
	w := newWorld(t)
	w.Merchant.Refuse(func(no string) bool { return strings.HasPrefix(no, "bad") })
	poisoned := jobs.SweepSize + 5
	for i := range poisoned + 10 {
		no := fmt.Sprint("bad", i)
		if i >= poisoned {
			no = fmt.Sprint("good", i)
		}
		_, payment := w.paying("u1", "task", `"order_no":"`+no+`"`)
		w.ok(w.Alipay.Pay(payment))
	}
	w.exec("DELETE FROM river_job") // So that all of it goes through the sweeper, oldest first.
	w.anotherServer()
	w.eventually("10 deliveries, and a case for each of the rest", func() bool {
		w.Clock.Set(w.Clock.Now().Add(time.Second))
		return w.text("SELECT count(*) FROM cases") == fmt.Sprint(poisoned) && w.text("SELECT count(delivered_at) FROM deliveries") == "10"
	})
}

func TestDeliveryThatCannotBeBookedBecomesACase(t *testing.T) {
	w := newWorld(t)
	w.exec("ALTER TABLE ledger ADD CONSTRAINT poison CHECK (user_id <> 'u1')")
	no, _ := w.paid("u1", "credits")
	healthy, _ := w.paid("u2", "credits")
	w.pass(2 * time.Minute)
	w.is(no, "paid succeeded credits:failed case:undelivered")
	w.is(healthy, delivered)
	w.exec("ALTER TABLE ledger DROP CONSTRAINT poison")
	w.staff("agent").act(no, "retry-fulfillment")
	w.is(no, delivered)
}

func TestSlowReceiverHoldsUpNothingElse(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	defer close(release)
	w.Merchant.Refuse(func(string) bool { <-release; return false })
	w.anotherServer()
	for i := range 40 {
		_, payment := w.paying(fmt.Sprint("slow", i), "task")
		w.ok(w.Alipay.Pay(payment))
	}
	no, payment := w.paying("u1", "credits")
	w.ok(w.Alipay.Pay(payment))
	w.eventually("credits", func() bool { return w.story(no) == delivered })
	equal(w, "webhooks delivered meanwhile", w.text("SELECT count(delivered_at) FROM deliveries WHERE kind = 'webhook'"), "0")
}
