package alipay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
)

const (
	chargesPerPage = 50
	maxChargePages = 10
)

// paidStatuses are guesses, since Alipay lists none. A charge with any other status is confirmed by a query of its trade.
var paidStatuses = []string{"SUCCESS", "TRADE_SUCCESS", "TRADE_FINISHED", "PAY_SUCCESS", "PAID"}

type movement struct {
	OrderNo string               `json:"order_no"`
	TradeNo string               `json:"trade_no"`
	Amount  json.Number          `json:"total_amount"`
	At      string               `json:"gmt_occur"`
	Type    string               `json:"pay_type"`
	Status  string               `json:"pay_status"`
	Refunds nested[[]refundLine] `json:"refund_details"`
}

// Movements implements provider.Subscriber.
func (c *Client) Movements(ctx context.Context, a provider.Agreement, since, until time.Time) (all provider.Movements, err error) {
	for page := 1; page <= maxChargePages; page++ {
		var found struct {
			Rows []movement `json:"payment_details"`
		}
		err = c.ask(ctx, "alipay.trade.subscription.payment.query", struct {
			SubscriptionID string `json:"subscription_id"`
			Start          string `json:"start_time"`
			End            string `json:"end_time"`
			Page           int    `json:"page_no"`
			PageSize       int    `json:"page_size"`
		}{a.Reference, since.In(beijing).Format(time.DateTime), until.In(beijing).Format(time.DateTime), page, chargesPerPage}, &found)
		for _, row := range found.Rows {
			c.addMovement(&all, a, row)
		}
		if err != nil || len(found.Rows) < chargesPerPage {
			return all, err
		}
	}
	return all, errors.New("the list of charges does not end")
}

func (c *Client) addMovement(all *provider.Movements, a provider.Agreement, row movement) {
	amount, _ := money.Parse(row.Amount.String(), currency)
	switch {
	case row.Type == "subscription_refund":
		refunds := batch{No: row.OrderNo, Status: row.Status, Details: row.Refunds}.movements()
		all.Repayments, all.Unfinished = append(all.Repayments, refunds.Repayments...), cmp.Or(refunds.Unfinished, all.Unfinished)
	case row.TradeNo != "" && amount.Minor > 0:
		periodic := row.Type == "subscription_create" || row.Type == "subscription_cycle"
		charge := c.charge(row.TradeNo, a.Reference, amount, readTime(row.At), !periodic)
		if charge.Code = provider.Clean(row.Status); !slices.Contains(paidStatuses, row.Status) {
			charge.Signal = order.SaysUnknown
		}
		all.Charges = append(all.Charges, charge)
	}
}

// refundLine has one set of names in a batch, and another in the list of charges.
type refundLine struct {
	PayTradeNo   string      `json:"pay_trade_no"`
	TradeNo      string      `json:"trade_no"`
	Amount       json.Number `json:"refund_amount"`
	RequestNo    string      `json:"refund_request_no"`
	Status       string      `json:"status"`
	RefundStatus string      `json:"refund_status"`
}

type batch struct {
	No      string               `json:"request_no"`
	Status  string               `json:"status"`
	Details nested[[]refundLine] `json:"details"`
}

func (b batch) movements() (m provider.Movements) {
	open := len(b.Details.value) == 0 && b.Status != "FAILED"
	for _, line := range b.Details.value {
		amount, _ := money.Parse(line.Amount.String(), currency)
		switch status := cmp.Or(line.Status, line.RefundStatus); {
		case status == "SUCCESS" && amount.Minor > 0:
			m.Repayments = append(m.Repayments, provider.Repayment{
				TradeNo: provider.Clean(cmp.Or(line.PayTradeNo, line.TradeNo)), Batch: provider.Clean(b.No), RequestNo: provider.Clean(line.RequestNo), Amount: min(amount.Minor, maxFen),
			})
		case status != "FAILED":
			open = true
		}
	}
	if open {
		m.Unfinished = provider.Clean(b.No)
	}
	return m
}

const batchQuery = "alipay.trade.commercial.batchrefund.query"

type batchContent struct {
	No string `json:"request_no"`
}

// FindRefund implements provider.Subscriber.
func (c *Client) FindRefund(ctx context.Context, no string) (provider.Movements, error) {
	var b batch
	if err := c.ask(ctx, batchQuery, batchContent{no}, &b); err != nil || b.No != no {
		return provider.Movements{}, cmp.Or(err, errors.New("the reply is not about this refund"))
	}
	return b.movements(), nil
}

// A repeat of a refund that was taken gets its result, so a no to its content proves that no money moved. A no to
// the caller proves that only on the first attempt.
var (
	contentRefusals = []string{"INVALID_PARAMETER", "REQUEST_PARAM_ILLEGAL"}
	callerRefusals  = []string{"SUBSCRIPTION_NOT_EXIST", "PERMISSION_DENIED", "APP_ID_NOT_MATCH"}
)

func (c *Client) refundCharge(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	e := c.unknown(p.No)
	_, reply := c.exchange(ctx, "alipay.trade.subscription.refund", struct {
		SubscriptionID string `json:"subscription_id"`
		TradeNo        string `json:"trade_no"`
		Amount         int64  `json:"refund_amount"`
		RequestNo      string `json:"out_request_no"`
	}{p.Reference, p.No, r.Amount, r.No}, &e)
	switch {
	case reply.Get("code") == accepted && reply.Get("out_request_no") != r.No:
		e.Problem = "the reply is not about this refund"
	case reply.Get("code") == accepted:
		e.Accepted, e.RefundReference = true, provider.Clean(reply.Get("refund_order_id"))
		readRefundStatus(reply.Get("refund_status"), &e)
	case e.Reached && (slices.Contains(contentRefusals, e.Code) || (r.Attempts <= 1 && slices.Contains(callerRefusals, e.Code))):
		e.Signal = order.SaysDeclined
	}
	return e
}

func (c *Client) queryChargeRefund(ctx context.Context, p *order.Payment, r *order.Refund) order.Evidence {
	if r.Reference == "" {
		e := c.unasked(p, order.SaysUnknown, "")
		e.Resend, e.Problem = true, "it can be looked up only by sending it again under its number"
		return e
	}
	e := c.unknown(p.No)
	if _, reply := c.exchange(ctx, batchQuery, batchContent{r.Reference}, &e); reply.Get("code") == accepted && reply.Get("request_no") == r.Reference {
		readRefundStatus(reply.Get("status"), &e)
	}
	return e
}

func readRefundStatus(status string, e *order.Evidence) {
	switch e.Code, e.Problem = provider.Clean(status), ""; status {
	case "SUCCESS":
		e.Signal = order.SaysRefunded
	case "FAILED":
		e.Signal = order.SaysDeclined
	default:
		e.Problem = "Alipay has taken the refund, and has not made all of it yet"
	}
}
