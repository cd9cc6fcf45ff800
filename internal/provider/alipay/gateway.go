package alipay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/outbound"
	"paydesk/internal/provider"
)

const (
	maxReplyBytes = 256 << 10
	accepted      = "10000"
	// refundQuery is the one call whose empty answer may name no payment.
	refundQuery = "alipay.trade.fastpay.refund.query"
)

type tradeContent struct {
	OutTradeNo string `json:"out_trade_no,omitempty"`
	TradeNo    string `json:"trade_no,omitempty"`
}

// tradeOf names a payment to Alipay, which numbers a subscription's charges itself.
func tradeOf(p *order.Payment) tradeContent {
	if p.Name == order.BySubscription {
		return tradeContent{TradeNo: p.No}
	}
	return tradeContent{OutTradeNo: p.No}
}

// Query implements provider.Provider.
func (c *Client) Query(ctx context.Context, p *order.Payment) order.Evidence {
	if p.Name == order.ByProof {
		return c.queryByProof(ctx, p)
	}
	reply, e := c.call(ctx, "alipay.trade.query", p, tradeOf(p))
	if reply.Get("code") == accepted {
		readTrade(reply, &e)
	}
	if e.Signal == order.SaysPaid && e.Amount.Minor == 0 {
		e.Signal, e.Problem = order.SaysUnknown, "the reply has no readable amount"
	}
	return e
}

// Close implements provider.Provider.
func (c *Client) Close(ctx context.Context, p *order.Payment) order.Evidence {
	reply, e := c.call(ctx, "alipay.trade.close", p, tradeOf(p))
	if reply.Get("code") == accepted {
		e.Signal, e.Problem = order.SaysClosed, ""
	}
	return e
}

func (c *Client) unknown(paymentNo string) order.Evidence {
	return order.Evidence{Signal: order.SaysUnknown, Provider: Name, Account: c.Account(), PaymentNo: paymentNo}
}

// exchange makes a call, and gives its result only if that is signed. It notes in e what came back.
func (c *Client) exchange(ctx context.Context, method string, content any, e *order.Evidence) (result json.RawMessage, reply url.Values) {
	body, err := c.post(ctx, method, content)
	if err != nil {
		e.Problem = outbound.Describe(err)
		return nil, nil
	}
	result, err = c.readReply(method, body)
	reply = textFields(result)
	e.Code, e.Digest = provider.Clean(cmp.Or(reply.Get("sub_code"), reply.Get("code"))), digest(reply, body)
	if err != nil {
		e.Problem = "the reply is not trusted: " + err.Error()
		return nil, nil
	}
	e.Reached = reply.Get("code") == accepted || (reply.Get("code") == "40004" && !strings.HasSuffix(reply.Get("sub_code"), "SYSTEM_ERROR"))
	e.Problem = provider.Clean(cmp.Or(reply.Get("sub_msg"), reply.Get("msg"), "the reply has no result"))
	return result, reply
}

// ask makes a call that is about no payment, and decodes its result. Only a signed no is a Refusal.
func (c *Client) ask(ctx context.Context, method string, content, into any) error {
	var e order.Evidence
	result, reply := c.exchange(ctx, method, content, &e)
	switch code := reply.Get("code"); {
	case code == accepted && json.Unmarshal(result, into) != nil:
		return errors.New("the reply has a field that cannot be read")
	case code == accepted:
		return nil
	case e.Reached || code == "40002" || code == "40006":
		return provider.Refusal{Code: e.Code, Text: e.Problem}
	}
	return errors.New(strings.TrimSpace(e.Code + " " + e.Problem))
}

// call gives the reply only if it is signed and about this payment. The evidence says not found or unknown.
func (c *Client) call(ctx context.Context, method string, p *order.Payment, content any) (url.Values, order.Evidence) {
	e := c.unknown(p.No)
	_, reply := c.exchange(ctx, method, content, &e)
	if reply == nil {
		return nil, e
	}
	// A signature covers no nonce, so an old reply about another payment would verify too.
	claims := reply.Get("code") == accepted && (method != refundQuery || reply.Has("refund_status"))
	echo := reply.Get("out_trade_no")
	if tradeOf(p).TradeNo != "" {
		echo = reply.Get("trade_no")
	}
	if echo != p.No && (echo != "" || claims) {
		e.Problem, e.Reached = "the reply is not about this payment", false
		return nil, e
	}
	if reply.Get("code") == "40004" && reply.Get("sub_code") == "ACQ.TRADE_NOT_EXIST" {
		e.Signal, e.Problem = order.SaysNotFound, ""
		return reply, e
	}
	e.TradeNo = provider.Clean(reply.Get("trade_no"))
	return reply, e
}

func (c *Client) post(ctx context.Context, method string, content any) ([]byte, error) {
	fields, err := c.request(method, content, time.Now(), url.Values{})
	if err != nil {
		return nil, err
	}
	// As in Alipay's own SDK, the business content is the body and the rest is the query.
	form := url.Values{"biz_content": fields["biz_content"]}
	fields.Del("biz_content")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.gateway+"?"+fields.Encode(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded;charset=utf-8")
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the gateway answered HTTP %d", reply.StatusCode)
	}
	return io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
}

// readReply gives the result. With an error it is unverified, and good only for the record.
func (c *Client) readReply(method string, body []byte) (json.RawMessage, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil {
		return nil, errors.New("it is not a JSON object")
	}
	result, ok := members[strings.ReplaceAll(method, ".", "_")+"_response"]
	if !ok {
		return members["error_response"], errors.New("it has no result for this call")
	}
	envelope := textFields(body)
	// The signature covers the member's bytes exactly as they were sent.
	err := c.verify(result, envelope.Get("sign"))
	cert := envelope.Get("alipay_cert_sn")
	if c.appCert != "" && cert != "" && !slices.ContainsFunc(c.trusted, func(k trustedKey) bool { return k.cert == cert }) {
		err = fmt.Errorf("it names Alipay certificate %s, which is not in CONSOLE_ALIPAY_PUBLIC_KEY_FILE", provider.Clean(cert))
	}
	return result, err
}

// textFields gives an object's strings, and its numbers as they were written.
func textFields(object []byte) url.Values {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members)
	fields := url.Values{}
	for name, value := range members {
		var text string
		var number json.Number
		if json.Unmarshal(value, &text) == nil || json.Unmarshal(value, &number) == nil {
			fields.Set(name, text+number.String())
		}
	}
	return fields
}
