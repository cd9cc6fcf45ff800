package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.In(chinaTime).Format(timeLayout)
}

func asText(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (a *Alipay) describe(s Subscription) fields {
	items := func(id string) []fields {
		if id == "" {
			return nil
		}
		return []fields{{"item_id": "item" + id, "quantity": 1, "price": fields{"id": id, "unit_amount": fmt.Sprint(a.recurring.Prices[id].Fen)}}}
	}
	return fields{
		"subscription_id": s.ID, "customer_id": s.Customer, "subscription_status": s.Status, "metadata": s.Metadata, "cancel_at_period_end": s.Ending,
		"current_period_start": stamp(s.Start), "current_period_end": stamp(s.End), "grace_period_end": stamp(s.GraceEnd),
		"items": items(s.Price), "pending_items": items(s.NextPrice),
	}
}

func (a *Alipay) describeBatch(id string) fields {
	b := a.recurring.Batches[id]
	line := fields{"pay_trade_no": a.Trade(b.Trade).TradeNo, "refund_amount": toYuan(b.Fen), "refund_request_no": "line" + id, "status": "SUCCESS"}
	return fields{"batch_id": "batch" + id, "request_no": id, "status": "SUCCESS", "refund_scene": b.Scene, "actual_refund_amount": toYuan(b.Fen), "details": []fields{line}}
}

func (a *Alipay) announce(s *Subscription, change string, content fields) {
	content["change_type"], content["change_date"], content["subscription"] = change, stamp(a.now()), asText(a.describe(*s))
	a.queueMessage("alipay.trade.subscription.changed", content)
}

// announceUnpaid sends a message that quotes the next period and its price, though nothing has been paid.
func (a *Alipay) announceUnpaid(s *Subscription, change string, fen int64) {
	next := *s
	next.Start, next.End = s.End, s.End.Add(s.End.Sub(s.Start))
	a.announce(&next, change, fields{"order_no": newID(), "pay_amount": fmt.Sprint(fen)})
}

func (a *Alipay) queueMessage(topic string, content fields) {
	a.recurring.outbox = append(a.recurring.outbox, notice{a.MessageURL, a.Sign(url.Values{
		"msg_method": {topic}, "notify_id": {newID()}, "app_id": {AppID}, "charset": {"UTF-8"}, "version": {"1.1"},
		"utc_timestamp": {fmt.Sprint(a.now().UnixMilli())}, "biz_content": {asText(content)},
	})})
}

// subscriptionPage is the buyer's app, with the buttons of the calendar and of Alipay's portal too.
func (a *Alipay) subscriptionPage(w http.ResponseWriter, r *http.Request) {
	var problem error
	if r.Method == http.MethodPost {
		problem = a.Change(r.PathValue("id"), Move(r.PostFormValue("do")))
	}
	view := struct {
		Subscription
		Plan    price
		Problem error
	}{Subscription: a.Subscription(r.PathValue("id")), Problem: problem}
	a.withBooks(func(b *recurring) { view.Plan = b.Prices[view.Price] })
	render(w, problem, "subscription", view)
}
