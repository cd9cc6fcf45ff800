package alipay

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
)

// ReadNotice implements provider.Provider. The signature covers the decoded bytes in whatever charset
// they came; the fields that we act on are ASCII in all of them.
func (c *Client) ReadNotice(body []byte) (order.Evidence, error) {
	fields, err := url.ParseQuery(string(body))
	reason := c.objection(fields, err)
	if reason == "" && (!fields.Has("trade_status") || fields.Get("out_trade_no") == "") {
		// The buyer's return URL is signed the same way, and anyone may post it here.
		reason = provider.NotANotice
	}
	if reason != "" {
		return order.Evidence{}, provider.Rejection{Reason: reason, PaymentNo: provider.Clean(fields.Get("out_trade_no")), Digest: digest(fields, body)}
	}
	e := order.Evidence{
		Provider: Name, Account: account(fields.Get("app_id"), fields.Get("seller_id")),
		PaymentNo: provider.Clean(fields.Get("out_trade_no")), Digest: digest(fields, body),
	}
	readTrade(fields, &e)

	// A refund sends the payment's status again, with these fields added.
	refunded, err := money.Parse(cmp.Or(fields.Get("refund_fee"), "0"), currency)
	if err != nil || refunded.Minor > 0 || fields.Get("out_biz_no") != "" || fields.Get("gmt_refund") != "" {
		e.Signal, e.Refunded, e.ProviderAt = order.SaysRefunded, refunded.Minor, readTime(fields.Get("gmt_refund"))
		e.RefundNo = provider.Clean(fields.Get("out_biz_no"))
	}
	return e, nil
}

// objection names why a notice cannot be trusted, or is empty.
func (c *Client) objection(fields url.Values, parseErr error) string {
	for _, values := range fields {
		if len(values) > 1 {
			return provider.Malformed
		}
	}
	switch err := c.verify(signedText(fields, "sign", "sign_type"), fields.Get("sign")); {
	case parseErr != nil:
		return provider.Malformed
	case errors.Is(err, errUnsigned):
		return provider.Unsigned
	case err != nil:
		return provider.BadSignature
	}
	return ""
}

// Answer implements provider.Provider.
func (*Client) Answer(stored bool) string {
	if stored {
		return "success"
	}
	return "fail"
}

var statuses = map[string]order.Signal{
	"WAIT_BUYER_PAY": order.SaysWaiting,
	"TRADE_SUCCESS":  order.SaysPaid,
	"TRADE_FINISHED": order.SaysPaid,
	"TRADE_CLOSED":   order.SaysClosed,
}

// readTrade reads the fields that notices and query replies share. Only total_amount is the price:
// the other amounts shrink with discounts.
func readTrade(fields url.Values, e *order.Evidence) {
	e.Signal, e.Problem = statuses[fields.Get("trade_status")], ""
	e.Code, e.TradeNo = provider.Clean(fields.Get("trade_status")), provider.Clean(fields.Get("trade_no"))
	e.Payer = provider.Clean(cmp.Or(fields.Get("buyer_logon_id"), fields.Get("buyer_id"), fields.Get("buyer_user_id"), fields.Get("buyer_open_id")))
	e.ProviderAt = readTime(cmp.Or(fields.Get("gmt_payment"), fields.Get("send_pay_date")))
	// An amount that cannot be read stays zero, which matches no order.
	e.Amount, _ = money.Parse(fields.Get("total_amount"), cmp.Or(fields.Get("trans_currency"), currency))
	if e.Signal == "" {
		e.Signal, e.Problem = order.SaysUnknown, "the trade status is not one that we know"
	}
}

func readTime(text string) time.Time { return provider.ReadTime(time.DateTime, text, beijing) }

// shownFields are the only ones stored. The rest may name the buyer, or is the signature.
var shownFields = []string{
	"code", "msg", "sub_code", "sub_msg", "notify_id", "notify_time", "app_id", "seller_id", "out_trade_no", "trade_no",
	"trade_status", "total_amount", "trans_currency", "receipt_amount", "gmt_payment", "send_pay_date", "gmt_close",
	"out_biz_no", "refund_fee", "gmt_refund", "out_request_no", "refund_amount", "refund_status", "fund_change",
	"msg_method", "change_type", "change_date", "order_no", "pay_amount", "subscription_id", "refund_order_id", "request_no", "status", "refund_scene", "amount", "resource_id",
}

// digest is a redacted copy of a message, and the hash of the whole.
func digest(fields url.Values, body []byte) string {
	var text strings.Builder
	for _, name := range shownFields {
		if value := fields.Get(name); value != "" {
			text.WriteString(name + "=" + provider.Clean(value) + "\n")
		}
	}
	return fmt.Sprintf("%ssha256=%x", text.String(), sha256.Sum256(body))
}
