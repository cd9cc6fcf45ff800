package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"
)

type business struct {
	OutTradeNo   string      `json:"out_trade_no"`
	TradeNo      string      `json:"trade_no"`
	TotalAmount  string      `json:"total_amount"`
	Subject      string      `json:"subject"`
	ProductCode  string      `json:"product_code"`
	TimeExpire   string      `json:"time_expire"`
	OutRequestNo string      `json:"out_request_no"`
	RefundAmount json.Number `json:"refund_amount"`
	BillDate     string      `json:"bill_date"`
	Extend       struct {
		Term string `json:"hb_fq_num"`
	} `json:"extend_params"`
}

type result struct {
	Code         string `json:"code"`
	Msg          string `json:"msg"`
	SubCode      string `json:"sub_code,omitempty"`
	SubMsg       string `json:"sub_msg,omitempty"`
	OutTradeNo   string `json:"out_trade_no,omitempty"`
	TradeNo      string `json:"trade_no,omitempty"`
	TradeStatus  string `json:"trade_status,omitempty"`
	TotalAmount  string `json:"total_amount,omitempty"`
	SendPayDate  string `json:"send_pay_date,omitempty"`
	FundChange   string `json:"fund_change,omitempty"`
	RefundFee    string `json:"refund_fee,omitempty"`
	OutRequestNo string `json:"out_request_no,omitempty"`
	RefundAmount string `json:"refund_amount,omitempty"`
	RefundStatus string `json:"refund_status,omitempty"`
	BillURL      string `json:"bill_download_url,omitempty"`
	BuyerLogon   string `json:"buyer_logon_id,omitempty"`
}

func failure(subCode, subMsg string) result {
	return result{Code: "40004", Msg: "Business Failed", SubCode: subCode, SubMsg: subMsg}
}

var productCodes = map[string]string{"alipay.trade.page.pay": "FAST_INSTANT_TRADE_PAY", "alipay.trade.wap.pay": "QUICK_WAP_WAY"}

func (a *Alipay) gateway(w http.ResponseWriter, r *http.Request) {
	var content business
	err := r.ParseForm()
	if err == nil {
		err = errors.Join(a.checkRequest(r.Form), json.Unmarshal([]byte(r.Form.Get("biz_content")), &content))
	}
	method := r.Form.Get("method")
	if productCodes[method] != "" {
		if err == nil {
			err = a.openLink(r, content)
		}
		a.cashier(w, content.OutTradeNo, err)
		return
	}
	w.Header().Set("Content-Type", "text/html;charset=utf-8")
	if err != nil {
		_, _ = io.WriteString(w, `{"error_response":{"code":"40002","msg":"Invalid Arguments","sub_code":"isv.invalid-signature"}}`)
		return
	}

	if content.OutTradeNo == "" && content.TradeNo != "" {
		content.OutTradeNo = a.numberOf(content.TradeNo)
	}
	faults, admitted := a.admit(w, r, method, content.OutTradeNo)
	if !admitted {
		return
	}
	if newer := a.answerNewer(method, r.Form.Get("biz_content"), r.Host, faults); newer != nil {
		text, _ := json.Marshal(newer)
		_, _ = io.WriteString(w, a.Reply(method, string(text)))
		return
	}
	answer := result{Code: "20000", Msg: "Service Currently Unavailable", SubCode: "isp.unknow-error", SubMsg: "系统繁忙"}
	if !faults.Busy && method == "alipay.data.dataservice.bill.downloadurl.query" {
		answer = a.billAddress(r.Host, content.BillDate)
	} else if !faults.Busy {
		answer = a.answer(method, content, faults)
	}
	if answer.FundChange == "Y" {
		// The notice may well overtake the reply.
		a.announceRefund(a.Trade(content.OutTradeNo), content.OutRequestNo)
		if faults.LoseRefundReply {
			panic(http.ErrAbortHandler)
		}
	}
	text, _ := json.Marshal(answer)
	_, _ = io.WriteString(w, a.Reply(method, strings.ReplaceAll(string(text), "/", `\/`)))
}

// fields are the result of a call that the type result has no room for.
type fields map[string]any

func (f fields) success() fields {
	f["code"], f["msg"] = "10000", "Success"
	return f
}

// answerNewer answers the calls about subscriptions and agents' payments, and gives nil for any other.
func (a *Alipay) answerNewer(method, content, host string, faults Faults) (answer any) {
	if faults.Busy {
		return nil
	}
	if name, isAgents := strings.CutPrefix(method, "alipay.aipay.agent."); isAgents {
		answer = a.answerAgent(name, content)
	} else {
		answer = a.answerRecurring(strings.TrimPrefix(method, "alipay.trade."), content, host, faults)
	}
	starts := strings.HasSuffix(method, "subscription.create") || strings.HasSuffix(method, "payment.verify")
	if (faults.LoseSaleReply && starts) || (faults.LoseRefundReply && strings.HasSuffix(method, "subscription.refund")) {
		panic(http.ErrAbortHandler)
	}
	return answer
}

func (a *Alipay) answer(method string, content business, faults Faults) (answer result) {
	answer = failure("ACQ.TRADE_NOT_EXIST", "交易不存在")
	_, _ = a.change(content.OutTradeNo, func(t *Trade) error {
		success := result{Code: "10000", Msg: "Success", OutTradeNo: t.OutTradeNo, TradeNo: t.TradeNo}
		switch {
		case t.Status == "" || t.Agent.Proof != "":
		case method == "alipay.trade.query":
			answer = success
			answer.TradeStatus, answer.TotalAmount, answer.BuyerLogon = t.Status, t.Amount, "buy***@example.com"
			if !t.PaidAt.IsZero() {
				answer.SendPayDate = t.PaidAt.In(chinaTime).Format(timeLayout)
			}
		case method == "alipay.trade.refund":
			answer = refund(t, content, faults.ShortOfFunds)
		case method == "alipay.trade.fastpay.refund.query":
			answer = queryRefund(t, content)
		case method == "alipay.trade.close" && t.Status == "WAIT_BUYER_PAY":
			t.Status, answer = "TRADE_CLOSED", success
		case method == "alipay.trade.close":
			answer = failure("ACQ.TRADE_STATUS_ERROR", "交易状态不合法")
		default:
			answer = result{Code: "40002", Msg: "Invalid Arguments", SubCode: "isv.invalid-method"}
		}
		return nil
	})
	return answer
}

var (
	yuan       = regexp.MustCompile(`^\d{1,9}\.\d\d$`)
	outTradeNo = regexp.MustCompile(`^\w{1,64}$`)
)

// openLink checks a pay link as Alipay documents it, and remembers it for the cashier.
func (a *Alipay) openLink(r *http.Request, content business) error {
	expires, err := time.ParseInLocation(timeLayout, content.TimeExpire, chinaTime)
	switch {
	case err != nil:
		return fmt.Errorf("time_expire: %w", err)
	case !yuan.MatchString(content.TotalAmount), !outTradeNo.MatchString(content.OutTradeNo),
		content.ProductCode != productCodes[r.Form.Get("method")], content.Subject == "", strings.ContainsAny(content.Subject, "/=&"):
		return errors.New("a business parameter is not valid")
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.trades[content.OutTradeNo] == nil {
		a.trades[content.OutTradeNo] = &Trade{OutTradeNo: content.OutTradeNo}
	}
	t := a.trades[content.OutTradeNo]
	t.Amount, t.Subject, t.Instalments, t.Expires = content.TotalAmount, content.Subject, content.Extend.Term, expires
	t.NotifyURL, t.ReturnURL = r.Form.Get("notify_url"), r.Form.Get("return_url")
	return nil
}
