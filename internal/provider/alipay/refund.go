package alipay

import (
	"context"
	"slices"

	"paydesk/internal/money"
	"paydesk/internal/order"
)

type refundContent struct {
	tradeContent
	OutRequestNo string `json:"out_request_no"`
	RefundAmount string `json:"refund_amount,omitempty"`
}

// refusals are the answers that prove that no money moved. Any other leaves the outcome unknown: a closed
// trade, for one, may have been closed by an earlier attempt at this very refund.
var refusals = []string{
	"ACQ.SELLER_BALANCE_NOT_ENOUGH", "ACQ.REFUND_AMT_NOT_EQUAL_TOTAL", "ACQ.REASON_TRADE_REFUND_FEE_ERR", "ACQ.REFUND_FEE_ERROR",
	"ACQ.NOT_ALLOW_PARTIAL_REFUND", "ACQ.TRADE_HAS_FINISHED", "ACQ.TRADE_NOT_ALLOW_REFUND", "ACQ.TRADE_NOT_EXIST",
}

// Refund implements provider.Provider.
func (c *Client) Refund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	switch p.Name {
	case order.BySubscription:
		return c.refundCharge(ctx, p, r)
	case order.ByProof:
		return c.unasked(p, order.SaysDeclined, "NO_REFUND_API")
	}
	reply, e := c.call(ctx, "alipay.trade.refund", p, refundContent{tradeOf(p), r.No, money.Amount{Minor: r.Amount, Currency: currency}.Decimal()})
	total, _ := money.Parse(reply.Get("refund_fee"), currency)
	switch {
	case reply.Get("code") == accepted && reply.Get("fund_change") == "Y":
		e.Signal, e.Problem, e.Refunded, e.ProviderAt = order.SaysRefunded, "", total.Minor, readTime(reply.Get("gmt_refund_pay"))
	case reply.Get("code") == accepted:
		e.Problem = "the call was accepted, but does not say that money moved"
	case reply.Get("code") == "40004" && slices.Contains(refusals, reply.Get("sub_code")):
		e.Signal = order.SaysDeclined
	}
	return e
}

// QueryRefund implements provider.Provider.
func (c *Client) QueryRefund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	switch {
	case p.Name == order.BySubscription && r.Attempts > 0:
		return c.queryChargeRefund(ctx, p, r)
	case p.Name == order.ByProof && r.Attempts > 0:
		return c.Refund(ctx, p, r)
	}
	reply, e := c.call(ctx, refundQuery, p, refundContent{tradeContent: tradeOf(p), OutRequestNo: r.No})
	if reply.Get("code") != accepted {
		return e
	}
	refunded, _ := money.Parse(reply.Get("refund_amount"), currency)
	switch echo, status := reply.Get("out_request_no"), reply.Get("refund_status"); {
	case status == "REFUND_SUCCESS" && echo == r.No && refunded.Minor == r.Amount:
		e.Signal, e.Code, e.Problem = order.SaysRefunded, status, ""
	case status == "" && (echo == "" || echo == r.No):
		e.Signal, e.Problem = order.SaysNotFound, ""
	default:
		e.Problem = "the reply does not match this refund"
	}
	return e
}
