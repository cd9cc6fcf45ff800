package alipay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/provider"
)

const maxSubjectBytes = 256

type payContent struct {
	OutTradeNo  string `json:"out_trade_no"`
	TotalAmount string `json:"total_amount"`
	Subject     string `json:"subject"`
	ProductCode string `json:"product_code"`
	TimeExpire  string `json:"time_expire"`
	QuitURL     string `json:"quit_url,omitempty"`
	Huabei      huabei `json:"extend_params,omitzero"`
}

type huabei struct {
	Term string `json:"hb_fq_num"`
	// SellerPercent is the merchant's share of the fee.
	SellerPercent string `json:"hb_fq_seller_percent"`
}

// Alipay does not allow these characters in a subject.
var plainSubject = strings.NewReplacer("/", " ", "=", " ", "&", " ")

// PayURL implements provider.Provider. It calls nobody: Alipay learns of the payment when the buyer arrives.
func (c *Client) PayURL(o *order.Order, p *order.Payment, links provider.Links) (string, error) {
	if !o.AtCheckout() {
		return "", nil
	}
	subject := cmp.Or(strings.TrimSpace(plainSubject.Replace(o.Name)), o.SKU)
	content := payContent{
		OutTradeNo:  p.No,
		TotalAmount: o.Decimal(),
		Subject:     strings.ToValidUTF8(subject[:min(len(subject), maxSubjectBytes)], ""),
		ProductCode: "FAST_INSTANT_TRADE_PAY",
		TimeExpire:  p.ExpiresAt.In(beijing).Format(time.DateTime),
	}
	if p.Name == "wap" {
		content.ProductCode, content.QuitURL = "QUICK_WAP_WAY", links.Checkout
	}
	if p.Instalments > 0 {
		content.Huabei = huabei{Term: strconv.Itoa(p.Instalments), SellerPercent: "0"}
	}
	fields, err := c.request("alipay.trade."+p.Name+".pay", content, p.CreatedAt,
		url.Values{"notify_url": {links.Notify}, "return_url": {links.Return}})
	if err != nil {
		return "", err
	}
	return c.gateway + "?" + fields.Encode(), nil
}

// request completes fields into a signed request.
func (c *Client) request(method string, content any, at time.Time, fields url.Values) (url.Values, error) {
	business, err := json.Marshal(content)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", method, err)
	}
	fields.Set("app_id", c.appID)
	fields.Set("method", method)
	fields.Set("format", "JSON")
	fields.Set("charset", "utf-8")
	fields.Set("sign_type", "RSA2")
	fields.Set("timestamp", at.In(beijing).Format(time.DateTime))
	fields.Set("version", "1.0")
	fields.Set("biz_content", string(business))
	if c.appCert != "" {
		fields.Set("app_cert_sn", c.appCert)
		fields.Set("alipay_root_cert_sn", c.rootCert)
	}
	signature, err := c.sign(signedText(fields))
	if err != nil {
		return nil, fmt.Errorf("sign %s: %w", method, err)
	}
	fields.Set("sign", signature)
	return fields, nil
}
