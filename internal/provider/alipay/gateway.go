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
	OutTradeNo string `json:"out_trade_no"`
}

// Query implements provider.Provider.
func (c *Client) Query(ctx context.Context, p *order.Payment) order.Evidence {
	reply, e := c.call(ctx, "alipay.trade.query", p, tradeContent{p.No})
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
	reply, e := c.call(ctx, "alipay.trade.close", p, tradeContent{p.No})
	if reply.Get("code") == accepted {
		e.Signal, e.Problem = order.SaysClosed, ""
	}
	return e
}

// call gives the reply only if it is signed and about this payment. The evidence says not found or unknown.
func (c *Client) call(ctx context.Context, method string, p *order.Payment, content any) (url.Values, order.Evidence) {
	e := order.Evidence{Signal: order.SaysUnknown, Provider: Name, Account: c.Account(), PaymentNo: p.No}
	body, err := c.post(ctx, method, content)
	if err != nil {
		e.Problem = outbound.Describe(err)
		return nil, e
	}
	reply, err := c.readReply(method, body)
	e.Code, e.Digest = provider.Clean(cmp.Or(reply.Get("sub_code"), reply.Get("code"))), digest(reply, body)
	if err != nil {
		e.Problem = "the reply is not trusted: " + err.Error()
		return nil, e
	}
	// A signature covers no nonce, so an old reply about another payment would verify too.
	claims := reply.Get("code") == accepted && (method != refundQuery || reply.Has("refund_status"))
	if echo := reply.Get("out_trade_no"); echo != p.No && (echo != "" || claims) {
		e.Problem = "the reply is not about this payment"
		return nil, e
	}
	e.Reached = reply.Get("code") == accepted || (reply.Get("code") == "40004" && !strings.HasSuffix(reply.Get("sub_code"), "SYSTEM_ERROR"))
	if reply.Get("code") == "40004" && reply.Get("sub_code") == "ACQ.TRADE_NOT_EXIST" {
		e.Signal = order.SaysNotFound
		return reply, e
	}
	e.TradeNo, e.Problem = provider.Clean(reply.Get("trade_no")), provider.Clean(cmp.Or(reply.Get("sub_msg"), reply.Get("msg"), "the reply has no result"))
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

// readReply gives the result's text fields. With an error they are unverified, and good only for the record.
func (c *Client) readReply(method string, body []byte) (url.Values, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil {
		return nil, errors.New("it is not a JSON object")
	}
	result, ok := members[strings.ReplaceAll(method, ".", "_")+"_response"]
	if !ok {
		return textFields(members["error_response"]), errors.New("it has no result for this call")
	}
	envelope := textFields(body)
	// The signature covers the member's bytes exactly as they were sent.
	err := c.verify(result, envelope.Get("sign"))
	cert := envelope.Get("alipay_cert_sn")
	if c.appCert != "" && cert != "" && !slices.ContainsFunc(c.trusted, func(k trustedKey) bool { return k.cert == cert }) {
		err = fmt.Errorf("it names Alipay certificate %s, which is not in CONSOLE_ALIPAY_PUBLIC_KEY_FILE", provider.Clean(cert))
	}
	return textFields(result), err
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
