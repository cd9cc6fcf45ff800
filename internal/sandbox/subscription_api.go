package sandbox

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

type recurringContent struct {
	Name, Email, Metadata string
	Title                 string `json:"subscribe_title"`
	ProductID             string `json:"product_id"`
	UnitAmount            int64  `json:"unit_amount"`
	Recurring             struct {
		Interval string
		Count    int `json:"interval_count"`
	}
	Items []struct {
		PriceID string `json:"price_id"`
	}
	CustomerID     string `json:"customer_id"`
	SubscriptionID string `json:"subscription_id"`
	GraceDays      int    `json:"grace_period_days"`
	ModifyType     string `json:"modify_type"`
	AtPeriodEnd    *bool  `json:"cancel_at_period_end"`
	RefundAmount   *int64 `json:"refund_amount"`
	TradeNo        string `json:"trade_no"`
	OutRequestNo   string `json:"out_request_no"`
	RequestNo      string `json:"request_no"`
	StartTime      string `json:"start_time"`
	EndTime        string `json:"end_time"`
}

func invalid(why string) result { return failure("INVALID_PARAMETER", why) }

func (a *Alipay) answerRecurring(name, text, host string, faults Faults) (answer any) {
	if !slices.Contains([]string{"product", "price", "customer", "subscription", "commercial"}, strings.Split(name, ".")[0]) {
		return nil
	}
	var c recurringContent
	if json.Unmarshal([]byte(text), &c) != nil {
		return failure("REQUEST_PARAM_ILLEGAL", "参数不合法")
	}
	a.withBooks(func(b *recurring) {
		switch s := b.Subscriptions[c.SubscriptionID]; {
		case name == "product.create" && c.Name != "":
			answer = fields{"product_id": newID()}.success()
		case name == "price.create" && (c.ProductID == "" || c.Recurring.Interval != "DAY" || c.UnitAmount < 100 || c.UnitAmount > 500_00):
			answer = invalid("价格须在 1 至 500 元之间")
		case name == "price.create":
			id := newID()
			b.Prices[id], answer = price{c.UnitAmount, c.Recurring.Count}, fields{"price_id": id}.success()
		case name == "customer.create" && c.Name != "" && c.Email != "":
			answer = fields{"customer_id": newID()}.success()
		case name == "subscription.create" && len(c.Items) == 1 && c.CustomerID != "":
			answer = a.subscribe(c, host)
		case name == "subscription.query" && c.CustomerID != "":
			answer = a.findSubscriptions(c)
		case name == "commercial.batchrefund.query" && b.Batches[c.RequestNo].Fen > 0:
			answer = a.describeBatch(c.RequestNo).success()
		case s == nil:
			answer = failure("SUBSCRIPTION_NOT_EXIST", "订阅不存在")
		case name == "subscription.modify":
			answer = a.modify(s, c)
		case name == "subscription.refund" && c.RefundAmount != nil:
			answer = a.refundCharge(s, c, faults.ShortOfFunds)
		case name == "subscription.payment.query":
			answer = a.listMovements(s, c)
		default:
			answer = invalid("参数不合法")
		}
	})
	return answer
}

func (a *Alipay) subscribe(c recurringContent, host string) any {
	for _, s := range a.recurring.Subscriptions {
		if s.Customer == c.CustomerID && s.Price == c.Items[0].PriceID && (s.Status == "ACTIVE" || s.Status == "PAST_DUE") {
			return invalid("已有生效中的订阅")
		}
	}
	s := &Subscription{
		ID: newID(), Customer: c.CustomerID, Price: c.Items[0].PriceID, Metadata: c.Metadata, Title: c.Title, GraceDays: c.GraceDays,
		Status: "INCOMPLETE", LinkEnd: a.now().Add(15 * time.Minute),
	}
	a.recurring.Subscriptions[s.ID] = s
	return fields{"subscription_id": s.ID, "alipay_schema": "http://" + host + "/subscriptions/" + s.ID, "schema_effective_end": stamp(s.LinkEnd)}.success()
}

func (a *Alipay) findSubscriptions(c recurringContent) fields {
	var found []fields
	for _, s := range a.recurring.Subscriptions {
		if s.Status == "INCOMPLETE" && a.now().After(s.LinkEnd) {
			s.Status = "INCOMPLETE_EXPIRED"
		}
		if s.Customer == c.CustomerID && cmp.Or(c.SubscriptionID, s.ID) == s.ID {
			found = append(found, a.describe(*s))
		}
	}
	return fields{"subscriptions": found}.success()
}

// modify has the trap that Alipay documents: ending at once with no amount refunds the unused time.
func (a *Alipay) modify(s *Subscription, c recurringContent) any {
	switch {
	case c.ModifyType != "CANCEL" || c.AtPeriodEnd == nil || (s.Status != "ACTIVE" && s.Status != "PAST_DUE"):
		return invalid("当前状态不支持该变更")
	case c.RefundAmount != nil && (*c.AtPeriodEnd || s.Status == "PAST_DUE"):
		return invalid("不能指定退款金额")
	case s.Status == "PAST_DUE", c.RefundAmount != nil && *c.RefundAmount == 0:
		a.end(s, 0)
	case *c.AtPeriodEnd:
		s.Ending = true
		a.announce(s, "cancel_at_period_end", fields{})
	default:
		a.end(s, 2)
	}
	return fields{"subscription_id": s.ID}.success()
}

func (a *Alipay) refundCharge(s *Subscription, c recurringContent, shortOfFunds bool) any {
	answer := fields{"subscription_id": s.ID, "trade_no": c.TradeNo, "out_request_no": c.OutRequestNo, "refund_amount": *c.RefundAmount, "refund_status": "PENDING"}
	for id, earlier := range a.recurring.Batches {
		if earlier.RequestNo == c.OutRequestNo {
			answer["refund_order_id"], answer["refund_status"] = id, "SUCCESS"
			return answer.success()
		}
	}
	trade := a.numberOf(c.TradeNo)
	if !slices.Contains(s.Charges, trade) {
		return invalid("交易不属于该订阅")
	}
	id, made := a.refundBatch(refundBatch{Subscription: s.ID, Trade: trade, RequestNo: c.OutRequestNo, Scene: "MERCHANT_INITIATED", Fen: *c.RefundAmount}, shortOfFunds)
	if answer["refund_order_id"] = id; !made {
		answer["refund_status"] = "FAILED"
	}
	return answer.success()
}

func (a *Alipay) listMovements(s *Subscription, c recurringContent) any {
	start, _ := time.ParseInLocation(timeLayout, c.StartTime, chinaTime)
	end, _ := time.ParseInLocation(timeLayout, c.EndTime, chinaTime)
	if !start.Before(end) || end.Sub(start) > 31*24*time.Hour {
		return invalid("查询区间不能超过 31 天")
	}
	var rows []fields
	add := func(at time.Time, row fields) {
		if row["gmt_occur"], row["pay_status"] = stamp(at), "SUCCESS"; !at.Before(start) && at.Before(end) {
			rows = append(rows, row)
		}
	}
	for i, no := range s.Charges {
		t := a.Trade(no)
		add(t.PaidAt, fields{"order_no": no, "trade_no": t.TradeNo, "total_amount": t.Amount, "pay_type": s.Kinds[i]})
	}
	for id, batch := range a.recurring.Batches {
		if batch.Subscription == s.ID {
			line := fields{"trade_no": a.Trade(batch.Trade).TradeNo, "refund_amount": toYuan(batch.Fen), "refund_status": "SUCCESS"}
			add(batch.At, fields{"order_no": id, "total_amount": toYuan(batch.Fen), "pay_type": "subscription_refund", "refund_details": []fields{line}})
		}
	}
	return fields{"payment_details": rows}.success()
}
