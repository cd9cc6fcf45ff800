package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
)

func toFen(yuanText string) int64 {
	fen, _ := strconv.ParseInt(strings.Replace(yuanText, ".", "", 1), 10, 64)
	return fen
}

func toYuan(fen int64) string { return fmt.Sprintf("%d.%02d", fen/100, fen%100) }

// Refunded is the trade's running total of refunds, in fen.
func (t Trade) Refunded() (fen int64) {
	for _, amount := range t.Refunds {
		fen += amount
	}
	return fen
}

// refund answers alipay.trade.refund. One request number refunds at most once.
func refund(t *Trade, content business, shortOfFunds bool) result {
	fen := toFen(content.RefundAmount.String())
	earlier, repeated := t.Refunds[content.OutRequestNo]
	answer := result{Code: "10000", Msg: "Success", OutTradeNo: t.OutTradeNo, TradeNo: t.TradeNo, FundChange: "N"}
	switch {
	case !yuan.MatchString(content.RefundAmount.String()) || content.OutRequestNo == "":
		return failure("ACQ.INVALID_PARAMETER", "参数无效")
	case repeated && earlier != fen:
		return failure("ACQ.DISCORDANT_REPEAT_REQUEST", "不一致的请求")
	case repeated:
	case t.Status == "TRADE_CLOSED":
		return failure("ACQ.TRADE_HAS_CLOSE", "交易已经关闭")
	case t.Status != "TRADE_SUCCESS":
		return failure("ACQ.TRADE_STATUS_ERROR", "交易状态不合法")
	case fen == 0 || t.Refunded()+fen > toFen(t.Amount):
		return failure("ACQ.REFUND_AMT_NOT_EQUAL_TOTAL", "退款金额超限")
	case shortOfFunds:
		return failure("ACQ.SELLER_BALANCE_NOT_ENOUGH", "卖家余额不足")
	default:
		// A copy, since readers of the books hold the old map.
		t.Refunds = maps.Collect(maps.All(t.Refunds))
		t.Refunds[content.OutRequestNo], answer.FundChange = fen, "Y"
		if t.Refunded() == toFen(t.Amount) {
			t.Status = "TRADE_CLOSED"
		}
	}
	answer.RefundFee = toYuan(t.Refunded())
	return answer
}

func queryRefund(t *Trade, content business) result {
	answer := result{Code: "10000", Msg: "Success"}
	if fen, ok := t.Refunds[content.OutRequestNo]; ok {
		answer.OutTradeNo, answer.TradeNo, answer.OutRequestNo = t.OutTradeNo, t.TradeNo, content.OutRequestNo
		answer.TotalAmount, answer.RefundAmount, answer.RefundStatus = t.Amount, toYuan(fen), "REFUND_SUCCESS"
	}
	return answer
}

// announceRefund sends the payment's status again, with the refund's fields.
func (a *Alipay) announceRefund(t Trade, requestNo string) {
	fields := a.Notice(t)
	fields.Set("notify_id", t.TradeNo+requestNo)
	fields.Set("out_biz_no", requestNo)
	fields.Set("refund_fee", toYuan(t.Refunded()))
	fields.Set("gmt_refund", a.now().In(chinaTime).Format(timeLayout+".000"))
	a.dispatch(notice{t.NotifyURL, a.Sign(fields)})
}

// RefundInPortal is the merchant refunding by hand at Alipay, past Paydesk.
func (a *Alipay) RefundInPortal(outTradeNo, amount string) error {
	var requestNo string
	trade, err := a.change(outTradeNo, func(t *Trade) error {
		requestNo = fmt.Sprint("PORTAL", len(t.Refunds)+1)
		if answer := refund(t, business{OutRequestNo: requestNo, RefundAmount: json.Number(amount)}, false); answer.FundChange != "Y" {
			return errors.New(answer.SubCode)
		}
		return nil
	})
	if err == nil {
		a.announceRefund(trade, requestNo)
	}
	return err
}

// PayElsewhere is a payment that another system of the merchant started, whose notice comes to notifyURL.
func (a *Alipay) PayElsewhere(outTradeNo, amount, notifyURL string) error {
	a.mutex.Lock()
	a.trades[outTradeNo] = &Trade{OutTradeNo: outTradeNo, Amount: amount, Subject: "another system", NotifyURL: notifyURL}
	a.mutex.Unlock()
	return a.PayLate(outTradeNo)
}

// Reprice changes what a trade charges, as a fault at the provider would.
func (a *Alipay) Reprice(outTradeNo, amount string) error {
	_, err := a.change(outTradeNo, func(t *Trade) error {
		t.Amount = amount
		return nil
	})
	return err
}
