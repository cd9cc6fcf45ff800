package alipay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

const (
	maxAgentFen      = 50_00
	maxResourceChars = 32
	maxProofBytes    = 4 << 10
)

// AcceptBill implements provider.Biller. The signed text escapes nothing, so no value may hold its separators.
func (*Client) AcceptBill(p order.Product, resource string) error {
	if p.ServiceID == "" || p.Currency != currency || p.Minor > maxAgentFen {
		return fault.Field("sku", "not_a_service", p.SKU, money.Amount{Minor: maxAgentFen, Currency: currency}.String())
	}
	if strings.ContainsAny(resource, "&=") {
		return fault.Field("resource_id", "resource_id")
	}
	return fault.Line("resource_id", resource, maxResourceChars)
}

type paymentNeeded struct {
	Protocol struct {
		OutTradeNo string `json:"out_trade_no"`
		Amount     string `json:"amount"`
		Currency   string `json:"currency"`
		Resource   string `json:"resource_id"`
		PayBefore  string `json:"pay_before"`
		Signature  string `json:"seller_signature"`
		SignType   string `json:"seller_sign_type"`
		SellerID   string `json:"seller_unique_id"`
	} `json:"protocol"`
	Method struct {
		SellerName string `json:"seller_name"`
		SellerID   string `json:"seller_id"`
		AppID      string `json:"seller_app_id"`
		Goods      string `json:"goods_name"`
		IDKey      string `json:"seller_unique_id_key"`
		ServiceID  string `json:"service_id"`
	} `json:"method"`
}

// Bill implements provider.Biller.
func (c *Client) Bill(o *order.Order, p *order.Payment) (_ string, err error) {
	var bill paymentNeeded
	terms, seller := &bill.Protocol, &bill.Method
	terms.OutTradeNo, terms.Amount, terms.Currency, terms.Resource = p.No, o.Decimal(), currency, p.Resource
	terms.PayBefore, terms.SignType, terms.SellerID = p.ExpiresAt.In(beijing).Format(time.RFC3339), "RSA2", c.sellerID
	seller.SellerName, seller.SellerID, seller.AppID, seller.IDKey, seller.ServiceID = c.sellerName, c.sellerID, c.appID, "seller_id", o.ServiceID
	seller.Goods = cmp.Or(strings.TrimSpace(plainSubject.Replace(o.Name)), o.SKU)
	terms.Signature, err = c.sign(signedText(url.Values{
		"amount": {terms.Amount}, "currency": {currency}, "goods_name": {seller.Goods}, "out_trade_no": {p.No},
		"pay_before": {terms.PayBefore}, "resource_id": {p.Resource}, "seller_id": {c.sellerID}, "service_id": {o.ServiceID},
	}))
	return headerOf(bill), err
}

func headerOf(value any) string {
	return base64.RawURLEncoding.EncodeToString([]byte(postgres.JSON(value)))
}

// Validation implements provider.Biller.
func (*Client) Validation(p *order.Payment) string {
	return headerOf(struct {
		TradeNo    string `json:"trade_no"`
		OutTradeNo string `json:"out_trade_no"`
		Validated  bool   `json:"validated"`
		Resource   string `json:"resource_id"`
	}{p.TradeNo, p.No, true, p.Resource})
}

type verifyContent struct {
	TradeNo string `json:"trade_no"`
	Proof   string `json:"payment_proof"`
	Session string `json:"client_session,omitempty"`
}

func (v verifyContent) hash() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(v.TradeNo+" "+v.Proof)))
}

var (
	// Alipay's guides give the proof in either alphabet.
	urlAlphabet = strings.NewReplacer("+", "-", "/", "_", "=", "")
	tradeNumber = regexp.MustCompile(`^[\w-]{1,64}$`)
)

// ReadProof implements provider.Biller.
func (*Client) ReadProof(header string) (provider.Proof, error) {
	if len(header) > maxProofBytes {
		return provider.Proof{}, fault.Field("payment_proof", "too_long", maxProofBytes)
	}
	var proof struct{ Protocol, Method verifyContent }
	text, err := base64.RawURLEncoding.DecodeString(urlAlphabet.Replace(strings.TrimSpace(header)))
	if err != nil || json.Unmarshal(text, &proof) != nil || !tradeNumber.MatchString(proof.Protocol.TradeNo) || proof.Protocol.Proof == "" {
		return provider.Proof{}, fault.Field("payment_proof", "proof_unreadable")
	}
	content := proof.Protocol
	content.Session = proof.Method.Session
	return provider.Proof{TradeNo: content.TradeNo, Secret: postgres.JSON(content), Hash: content.hash()}, nil
}

func readSecret(secret string) (content verifyContent) {
	_ = json.Unmarshal([]byte(secret), &content) // ReadProof wrote it.
	return content
}

// TradeOf implements provider.Biller.
func (*Client) TradeOf(secret string) string { return readSecret(secret).TradeNo }

// spentProof are the answers that a proof may get because it was verified before.
var spentProof = []string{"PAYMENT_PROOF_NOT_FOUND", "PAYMENT_PROOF_STATUS_INVALID"}

var badProof = []string{
	"INVALID_PARAMETER", "TRADE_NO_EMPTY", "TRADE_NO_INVALID", "TRADE_NOT_FOUND", "PAYMENT_PROOF_EMPTY", "PAYMENT_PROOF_INVALID", "CLIENT_SESSION_IS_EMPTY",
	"PAYMENT_PROOF_AGENT_MISMATCH", "PAYMENT_PROOF_ID_MISMATCH", "PAYMENT_PROOF_BUYER_MISMATCH", "PAYMENT_PROOF_TRADE_NO_MISMATCH",
}

// Verify implements provider.Biller.
func (c *Client) Verify(ctx context.Context, proof string, again bool) order.Evidence {
	var verdict struct{ Active *bool }
	content := readSecret(proof)
	e := c.unknown("")
	result, reply := c.exchange(ctx, "alipay.aipay.agent.payment.verify", content, &e)
	judged := reply.Get("code") == accepted && json.Unmarshal(result, &verdict) == nil && verdict.Active != nil
	amount, _ := money.Parse(reply.Get("amount"), currency)
	switch {
	case !e.Reached:
	case judged && *verdict.Active && (reply.Get("trade_no") != content.TradeNo || reply.Get("out_trade_no") == "" || reply.Get("resource_id") == "" || amount.Minor == 0):
		e.Problem = "the reply lacks a field, or is about another trade"
	case judged && *verdict.Active:
		e.Signal, e.Problem, e.Amount, e.TradeNo, e.Reference = order.SaysPaid, "", amount, content.TradeNo, content.hash()
		e.PaymentNo, e.Resource = provider.Clean(reply.Get("out_trade_no")), provider.Clean(reply.Get("resource_id"))
	case (judged || slices.Contains(spentProof, e.Code)) && again:
		e.Problem = "an earlier attempt to verify the proof may have used it up"
	case judged, e.Code == "TRADE_STATUS_UNPAID":
		e.Signal = order.SaysNotFound
	case e.Code == "TRADE_STATUS_CLOSED":
		e.Signal, e.NeverPaid = order.SaysClosed, true
	case slices.Contains(badProof, e.Code) || slices.Contains(spentProof, e.Code):
		e.Signal = order.SaysDeclined
	}
	return e
}

func (c *Client) unasked(p *order.Payment, signal order.Signal, code string) order.Evidence {
	e := c.unknown(p.No)
	e.Signal, e.Code, e.Unasked = signal, code, true
	return e
}

// queryByProof stands in for a query, which Alipay does not document for these trades.
func (c *Client) queryByProof(ctx context.Context, p *order.Payment) order.Evidence {
	switch {
	case p.State == order.PaymentSucceeded:
		e := c.unasked(p, order.SaysPaid, "VERIFIED_EARLIER")
		e.TradeNo, e.Resource, e.Amount = p.TradeNo, p.Resource, money.Amount{Minor: p.Amount, Currency: currency}
		return e
	case p.Proof == "":
		return c.unasked(p, order.SaysNotFound, "NO_PROOF")
	}
	e := c.Verify(ctx, p.Proof, true)
	if e.Signal == order.SaysPaid && e.PaymentNo != p.No {
		ours := c.unknown(p.No)
		ours.Signal, ours.Code, ours.Other = order.SaysNotFound, "PROOF_OF_ANOTHER_BILL", &e
		return ours
	}
	// The proof may be of another bill, so this one can still be paid.
	if e.PaymentNo = p.No; e.Signal == order.SaysDeclined || e.Signal == order.SaysClosed {
		e.Signal = order.SaysNotFound
	}
	return e
}

// Confirm implements provider.Biller.
func (c *Client) Confirm(ctx context.Context, p *order.Payment) (string, error) {
	err := c.ask(ctx, "alipay.aipay.agent.fulfillment.confirm", tradeContent{TradeNo: p.TradeNo}, new(tradeContent))
	// Buyers' agents send a receipt of their own, which may come first.
	if refusal, _ := errors.AsType[provider.Refusal](err); refusal.Code == "TRADE_STATUS_INVALID" {
		return refusal.Code, nil
	}
	if err != nil {
		return "", err
	}
	return accepted, nil
}
