package scenario

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"paydesk/internal/inbox"
	"paydesk/internal/provider"
)

func TestInboxHoldsEveryKindOfNotice(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no, payment := w.paid("u1", "credits")
	w.notify(payment)
	w.notify(payment, "total_amount", "1.00")
	w.notify(payment, "out_trade_no", "STRAY", "trade_no", "T9")
	w.post(w.notice(payment) + "&x=1")
	w.post("out_trade_no=%3Cb%3E")
	for receipt, want := range map[string][]string{
		"accepted": {no, "TRADE_SUCCESS"}, "repeated": {no}, "unmatched": {"STRAY"},
		"rejected": {"the amount does not match", "its signature does not match", "it has no signature", "<b>"},
	} {
		agent.sees("/inbox?receipt="+receipt, want...)
	}
	rows := func(query string) int { return strings.Count(agent.get("/inbox"+query).Body, "<pre>") }
	equal(w, "rows", fmt.Sprint(rows(""), rows("?receipt=rejected"), rows("?number="+strings.ToLower(no)), rows("?number="+payment), rows("?number=STRAY"), rows("?to=2020-01-01")), "6 3 4 4 1 0")
	equal(w, "by trade number", fmt.Sprint(rows("?number="+w.Alipay.Trade(payment).TradeNo), rows("?number=T9")), "4 1")
	if page := agent.get("/inbox").Body; strings.Contains(page, "buy***") || strings.Contains(page, "2088000000009999") || strings.Contains(page, "sign=") {
		t.Error("the inbox is not redacted")
	}
	for range 70 {
		w.notify(payment)
	}
	equal(w, "rows over all pages", strings.Count(agent.pages("/inbox", ""), "<pre>"), 76)
}

func TestRejectedNoticeExplainsTheWait(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no, payment := w.paying("u1", "credits")
	w.payQuietly(payment)
	for range 30 {
		w.post(w.notice(payment) + "&x=1")
	}
	agent.sees("/orders/"+no, "Not confirmed: a notice was rejected", "its signature does not match the provider's key × 30")
	equal(w, "events", w.text("SELECT count(*) FROM events"), "2")
	w.pass(time.Minute)
	agent.sees("/orders/"+no, "Paid and delivered; its notice was rejected")
}

func TestUnverifiedTrafficCannotFillTheDisk(t *testing.T) {
	w := newWorld(t)
	no, payment := w.paying("u1", "credits")
	w.post("out_trade_no=" + payment)
	for batch := range 10 {
		recorder := inbox.NewRecorder(w.DB) // A new one each time, to get past the rate limit.
		for i := range 200 {
			w.ok(recorder.Record(w.ctx, "alipay", provider.Rejection{Reason: provider.Unsigned, PaymentNo: fmt.Sprint(batch, "-", i), Digest: strings.Repeat("x", 5000)}))
		}
	}
	if rows := must(strconv.Atoi(w.text("SELECT count(*) FROM rejections"))); rows > inbox.StrangerRows+1 {
		t.Errorf("%d rows", rows)
	}
	equal(w, "the longest digest", w.text("SELECT max(length(digest)) FROM rejections"), "1000")
	w.staff("agent").sees("/orders/"+no, "it has no signature")
}
