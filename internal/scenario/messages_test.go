package scenario

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/notify"
)

// told lists the webhooks that the merchant accepted for an order, each checked against the OpenAPI document.
func (w *world) told(orderNo string) string {
	w.t.Helper()
	var told []string
	var last int64
	for _, message := range w.Merchant.All(orderNo) {
		var event struct {
			Sequence int64
			Data     struct {
				Reason   string
				Refunded int64 `json:"amount_refunded"`
			}
		}
		w.ok(json.Unmarshal([]byte(message.Body), &event))
		if message.Type == "order.fulfill" {
			w.fitsSchema("Fulfillment", message.Body)
		} else if w.fitsSchema("OrderEvent", message.Body); message.Accepted {
			equal(w, "the sequence rises", event.Sequence > last, true)
			last = event.Sequence
			told = append(told, strings.TrimSpace(fmt.Sprint(strings.TrimPrefix(message.Type, "order."), " ", event.Data.Refunded, " ", event.Data.Reason)))
		}
	}
	return strings.Join(told, ", ")
}

func TestMerchantHearsOfEachChangeOnce(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paid("u1", "task", `"order_no":"A"`)
	w.order("u1", "task", `"order_no":"A"`)
	w.notify(payment)
	lead.approve(agent.act(no, "refund", "amount", "20", "reason", "asked"))
	w.pass(time.Minute)
	w.ok(w.Alipay.RefundInPortal(payment, "60.00"))
	cancelled := w.order("u2", "credits")
	w.api(http.MethodPost, "/orders/"+cancelled+"/close", "")
	w.api(http.MethodPost, "/orders/"+cancelled+"/close", "")
	late, payment := w.paying("u3", "credits", `"expires_in":60`)
	w.pass(5 * time.Minute)
	w.ok(w.Alipay.PayLate(payment))
	w.pass(time.Minute)

	equal(w, "a refunded order", w.told(no), "created 0, paid 0, refunded 2000, refunded 8000")
	equal(w, "a cancelled one", w.told(cancelled), "created 0, closed 0 cancelled")
	equal(w, "one paid late", w.told(late), "created 0, closed 0 expired, paid 0 late")
	agent.sees("/orders/"+no, "order.paid Sent", `HTTP 200 {"received":true}`)
}

func TestEventIsRetriedUnderOneIDAndHoldsUpNothing(t *testing.T) {
	w := newWorld(t)
	w.Merchant.SetDown(true)
	no, _ := w.paid("u1", "credits")
	w.is(no, "paid succeeded credits:delivered")
	w.pass(4 * 24 * time.Hour)
	w.staff("agent").sees("/orders/"+no, "order.paid 11 attempts: HTTP 503 task service unavailable Given up")
	w.Merchant.SetDown(false)
	equal(w, "queued again", must(notify.RetryFailed(w.ctx, w.DB)), 2)
	w.pass(0)
	equal(w, "told", w.told(no), "created 0, paid 0")
	bodies := map[string]int{}
	for _, message := range w.Merchant.All(no) {
		bodies[message.ID+message.Body]++
	}
	equal(w, "distinct messages in 24 attempts", fmt.Sprint(len(bodies), len(w.Merchant.All(no))), "2 24")
}

func TestBuyerGetsOneReceipt(t *testing.T) {
	w := newWorld(t)
	w.Mailbox.Down.Store(true)
	no, payment := w.paid("u1", "pro", `"email":"li@example.com"`)
	bounced, _ := w.paid("u2", "pro", `"email":"nobody@example.com"`)
	w.paid("u3", "pro")
	w.notify(payment)
	w.is(no, "paid succeeded credits:delivered membership:delivered")
	w.Mailbox.Down.Store(false)
	w.pass(time.Hour)

	mails := w.Mailbox.To("li@example.com")
	if len(mails) != 1 {
		t.Fatalf("receipts: %+v", mails)
	}
	equal(w, "subject and sender", mails[0].Subject+" "+mails[0].From, "付款收据 ¥99.00 / Receipt for CNY 99.00 pay@example.com")
	w.holds(mails[0].Text, "商品：pro 套餐", "Order no.: "+no, payment, w.get(no).CheckoutURL)
	equal(w, "mail", w.text("SELECT string_agg(state || attempts, ' ' ORDER BY id) FROM messages WHERE channel = 'mail'"), "sent2 failed2")
	equal(w, "addresses in the results", w.text("SELECT count(*) FROM messages WHERE result LIKE '%@%'"), "0")
	w.staff("agent").sees("/orders/"+bounced, "the mail server refused the address")
}

func TestOtherLeadsHearOfAWaitingRequest(t *testing.T) {
	w := newWorld(t)
	no, _ := w.paid("u1", "credits")
	agent, lead := w.staff("agent"), w.staff("lead")
	w.staff("lead2")
	w.staff("lead3")
	w.ok(w.Directory.Disable(w.ctx, "lead3@example.com"))
	request := lead.act(no, "refund", "amount", "20", "reason", "her phone is 13800000000")
	agent.act(no, "requery")
	w.pass(0)
	w.Mailbox.Down.Store(true)
	decided := agent.askCredits(no, "5")
	w.pass(0)
	lead.approve(decided)
	w.Mailbox.Down.Store(false)
	w.pass(time.Minute)

	for name, want := range map[string]int{"agent": 0, "lead": 0, "lead2": 1, "lead3": 0} {
		equal(w, "mail for "+name, len(w.Mailbox.To(name+"@example.com")), want)
	}
	for _, mail := range w.Mailbox.To("lead2@example.com") {
		w.holds(mail.Subject+mail.Text, "Approval needed: Refund CNY 20.00", "lead@example.com", no, w.URL+request)
		equal(w, "the reason is in the mail", strings.Contains(mail.Text, "her phone"), false)
	}
}
