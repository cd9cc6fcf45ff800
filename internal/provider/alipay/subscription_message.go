package alipay

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
)

// change is what a change_type means. Only some come with money: the rest may quote the next, unpaid period.
type change struct {
	kind            order.EventKind
	paid, forChange bool
}

var changes = map[string]change{
	"active":               {kind: order.SubscriptionActive, paid: true},
	"period_extend":        {kind: order.SubscriptionRenewed, paid: true},
	"trialing":             {kind: order.SubscriptionTrial, paid: true, forChange: true},
	"item_update":          {kind: order.SubscriptionPlanChanged, paid: true, forChange: true},
	"item_downgrade":       {kind: order.SubscriptionPlanBooked},
	"item_cancel_revert":   {kind: order.SubscriptionResumed},
	"cancel_at_period_end": {kind: order.SubscriptionEnding},
	"past_due":             {kind: order.SubscriptionPastDue},
	"cancel":               {kind: order.SubscriptionCancelled},
}

// ReadMessage implements provider.Subscriber. Alipay's guides differ on whether the fields are in biz_content or
// beside it, and on whether empty ones are signed.
func (c *Client) ReadMessage(body []byte) (*provider.Message, error) {
	if !slices.ContainsFunc([]string{"biz_content=", "change_type=", "batch_id="}, func(name string) bool { return bytes.Contains(body, []byte(name)) }) {
		return nil, nil
	}
	envelope, err := url.ParseQuery(string(body))
	if envelope.Has("trade_status") {
		return nil, nil
	}
	reason := c.objection(envelope, err)
	if reason == provider.BadSignature {
		maps.DeleteFunc(envelope, func(_ string, values []string) bool { return values[0] == "" })
		reason = c.objection(envelope, nil)
	}
	fields := maps.Clone(envelope)
	var content map[string]json.RawMessage
	_ = json.Unmarshal([]byte(envelope.Get("biz_content")), &content)
	for name, value := range content {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		fields.Set(name, text)
	}
	m := &provider.Message{Account: account(cmp.Or(envelope.Get("app_id"), c.appID), c.sellerID), Digest: digest(fields, body)}
	if reason == "" && c.readMessage(fields, m) != nil {
		reason = provider.NotANotice
	}
	if reason != "" {
		return nil, provider.Rejection{Reason: reason, PaymentNo: provider.Clean(fields.Get("trade_no")), Digest: m.Digest}
	}
	return m, nil
}

func (c *Client) readMessage(fields url.Values, m *provider.Message) error {
	if fields.Has("batch_id") || fields.Has("details") {
		b := batch{No: cmp.Or(fields.Get("request_no"), fields.Get("batch_id")), Status: fields.Get("status")}
		err := json.Unmarshal([]byte(cmp.Or(fields.Get("details"), "null")), &b.Details)
		m.Code, m.Movements = provider.Clean(cmp.Or(fields.Get("refund_scene"), b.Status)), b.movements()
		return err
	}
	var s subscription
	var refund struct {
		Amount nested[int64] `json:"refund_amount"`
		Batch  string        `json:"refund_payment_order_id"`
	}
	if err := cmp.Or(json.Unmarshal([]byte(fields.Get("subscription")), &s), json.Unmarshal([]byte(cmp.Or(fields.Get("refund"), "null")), &refund)); err != nil || s.ID == "" {
		return cmp.Or(err, errIncomplete)
	}
	what := changes[fields.Get("change_type")]
	m.Standing, m.Change, m.Code, m.At = s.standing(), cmp.Or(what.kind, order.SubscriptionMentioned), provider.Clean(fields.Get("change_type")), readTime(fields.Get("change_date"))
	m.Key = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendln(nil, s.ID, m.Code, fields.Get("order_no"), fields.Get("change_date"), fields.Get("trade_no"))))
	if m.Refunding = refund.Amount.value; m.Refunding > 0 {
		m.Unfinished = provider.Clean(refund.Batch)
	}
	if what.kind == order.SubscriptionPlanBooked || what.kind == order.SubscriptionResumed {
		m.PeriodStart, m.PeriodEnd, m.Plan, m.Price = time.Time{}, time.Time{}, "", 0
	}
	fen, err := strconv.ParseInt(fields.Get("pay_amount"), 10, 64)
	switch tradeNo := fields.Get("trade_no"); {
	case !what.paid:
	case tradeNo != "" && (fen != 0 || err != nil):
		// An amount that cannot be read stays zero, which matches no plan.
		charge := c.charge(tradeNo, m.Reference, money.Amount{Minor: max(0, min(fen, maxFen)), Currency: currency}, m.At, what.forChange && fen > 0)
		charge.Account, charge.Code, charge.Digest = m.Account, m.Code, m.Digest
		m.Charges = []provider.Charge{charge}
	case fen == 0 && err == nil:
		m.Free = !what.forChange
	}
	return nil
}

func (c *Client) charge(tradeNo, reference string, amount money.Amount, at time.Time, forChange bool) provider.Charge {
	e := c.unknown(provider.Clean(tradeNo))
	e.Signal, e.TradeNo, e.Reference, e.Amount, e.ProviderAt = order.SaysPaid, e.PaymentNo, reference, amount, at
	return provider.Charge{Evidence: e, ForChange: forChange}
}
