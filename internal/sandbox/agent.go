package sandbox

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// AgentTrade is what Alipay keeps of an agent's payment. A proof verifies once, which is the harshest reading of its guide.
type AgentTrade struct {
	Resource, Proof string
	Verified        bool
	Confirmations   int
}

// PayBill is an AI agent paying a Payment-Needed header. It gives the Payment-Proof header and the bill's number.
func (a *Alipay) PayBill(header string) (proof, outTradeNo string, err error) {
	var bill struct{ Protocol, Method map[string]string }
	text, err := base64.RawURLEncoding.DecodeString(header)
	if err := errors.Join(err, json.Unmarshal(text, &bill)); err != nil {
		return "", "", err
	}
	p, m := bill.Protocol, bill.Method
	signed := sha256.Sum256([]byte("amount=" + p["amount"] + "&currency=" + p["currency"] + "&goods_name=" + m["goods_name"] + "&out_trade_no=" + p["out_trade_no"] +
		"&pay_before=" + p["pay_before"] + "&resource_id=" + p["resource_id"] + "&seller_id=" + m["seller_id"] + "&service_id=" + m["service_id"]))
	signature, _ := base64.StdEncoding.DecodeString(p["seller_signature"])
	deadline, _ := time.Parse(time.RFC3339, p["pay_before"])
	outTradeNo = p["out_trade_no"]
	switch {
	case len(p) != 8 || len(m) != 6 || slices.Contains(slices.AppendSeq(slices.Collect(maps.Values(p)), maps.Values(m)), ""):
		return "", "", errors.New("the bill must have 14 values")
	case rsa.VerifyPKCS1v15(a.merchant, crypto.SHA256, signed[:], signature) != nil, m["seller_app_id"] != AppID, p["seller_unique_id"] != SellerID:
		return "", "", errors.New("the bill's signature or seller is wrong")
	case !yuan.MatchString(p["amount"]) || len(outTradeNo) > 32 || !a.now().Before(deadline) || a.Trade(outTradeNo).Status != "":
		return "", "", errors.New("the bill cannot be paid")
	}
	a.mutex.Lock()
	a.trades[outTradeNo] = &Trade{OutTradeNo: outTradeNo, Amount: p["amount"], Subject: m["goods_name"]}
	a.mutex.Unlock()
	trade, err := a.change(outTradeNo, func(t *Trade) error {
		t.Status, t.PaidAt, t.Agent = "TRADE_SUCCESS", a.now(), AgentTrade{Resource: p["resource_id"], Proof: fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text())))}
		return nil
	})
	return ProofHeader(trade.TradeNo, trade.Agent.Proof), outTradeNo, err
}

// ProofHeader is a Payment-Proof as an agent sends it.
func ProofHeader(tradeNo, proof string) string {
	text, _ := json.Marshal(fields{"protocol": fields{"trade_no": tradeNo, "payment_proof": proof}, "method": fields{"client_session": "session???>>>"}})
	return base64.StdEncoding.EncodeToString(text)
}

func (a *Alipay) answerAgent(name, content string) (answer any) {
	var asked struct {
		TradeNo string `json:"trade_no"`
		Proof   string `json:"payment_proof"`
		Session string `json:"client_session"`
	}
	_ = json.Unmarshal([]byte(content), &asked)
	answer = failure("TRADE_NOT_FOUND", "交易不存在")
	_, _ = a.change(a.numberOf(asked.TradeNo), func(t *Trade) error {
		switch {
		case t.Agent.Proof == "":
		case name == "fulfillment.confirm":
			if t.Agent.Confirmations++; t.Agent.Confirmations > 1 {
				answer = failure("TRADE_STATUS_INVALID", "交易状态不合法")
			} else {
				answer = fields{"trade_no": t.TradeNo}.success()
			}
		case asked.Session == "":
			answer = failure("CLIENT_SESSION_IS_EMPTY", "会话为空")
		case asked.Proof != t.Agent.Proof:
			answer = failure("PAYMENT_PROOF_NOT_FOUND", "凭证不存在")
		case t.Agent.Verified:
			answer = failure("PAYMENT_PROOF_STATUS_INVALID", "凭证状态不合法")
		default:
			t.Agent.Verified = true
			answer = fields{"active": true, "amount": t.Amount, "out_trade_no": t.OutTradeNo, "resource_id": t.Agent.Resource, "trade_no": t.TradeNo}.success()
		}
		return nil
	})
	return answer
}
