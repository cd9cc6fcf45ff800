package alipay

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
	"paydesk/internal/sandbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func settings(t *testing.T) (config.Alipay, sandbox.Keys) {
	t.Helper()
	keys := must(sandbox.NewKeys(t.TempDir()))
	return config.Alipay{
		AppID: sandbox.AppID, SellerID: sandbox.SellerID, PrivateKeyFile: keys.MerchantPrivateFile, PublicKeyFile: keys.AlipayPublicFile,
	}, keys
}

func file(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// answering is a client whose gateway gives one reply.
func answering(t *testing.T, c config.Alipay, body string) *Client {
	t.Helper()
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
	t.Cleanup(gateway.Close)
	c.Gateway = gateway.URL
	return must(New(c))
}

func payLink(c *Client, name, method string, instalments int) url.Values {
	expiry := time.Date(2027, 3, 31, 16, 10, 0, 0, time.UTC)
	o := &order.Order{Product: order.Product{SKU: "sku", Name: name, Amount: money.Amount{Minor: 1990, Currency: "CNY"}}}
	p := &order.Payment{No: "P1", Method: order.Method{Name: method, Instalments: instalments}, ExpiresAt: expiry, CreatedAt: expiry.Add(-15 * time.Minute)}
	return must(url.Parse(must(c.PayURL(o, p, provider.Links{Notify: "https://n", Return: "https://r", Checkout: "https://c"})))).Query()
}

func TestPayLinks(t *testing.T) {
	c, _ := settings(t)
	client := must(New(c))
	const shared = `{"out_trade_no":"P1","total_amount":"19.90","subject":"A B 积分",`
	page, wap := payLink(client, "A/B&积分", "page", 0), payLink(client, "A=B 积分", "wap", 6)
	for got, want := range map[string]string{
		page.Get("method") + page.Get("biz_content"): "alipay.trade.page.pay" + shared + `"product_code":"FAST_INSTANT_TRADE_PAY","time_expire":"2027-04-01 00:10:00"}`,
		wap.Get("method") + wap.Get("biz_content"): "alipay.trade.wap.pay" + shared + `"product_code":"QUICK_WAP_WAY","time_expire":"2027-04-01 00:10:00",` +
			`"quit_url":"https://c","extend_params":{"hb_fq_num":"6","hb_fq_seller_percent":"0"}}`,
		page.Get("timestamp") + page.Get("notify_url") + page.Get("return_url") + page.Get("app_cert_sn"): "2027-03-31 23:55:00https://nhttps://r",
	} {
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if long := payLink(client, strings.Repeat("积", 200), "page", 0).Get("biz_content"); !strings.Contains(long, `"`+strings.Repeat("积", 85)+`"`) {
		t.Errorf("a long subject is not cut at a character: %s", long)
	}
}

func TestKeyFiles(t *testing.T) {
	good, keys := settings(t)
	bare := func(der []byte) string { return file(t, []byte(base64.StdEncoding.EncodeToString(der)+"\r\n")) }
	for want, change := range map[string]func(*config.Alipay){
		"": func(c *config.Alipay) {
			c.PrivateKeyFile, c.PublicKeyFile = bare(must(x509.MarshalPKCS8PrivateKey(keys.Merchant))), bare(must(x509.MarshalPKIXPublicKey(keys.Alipay.Public())))
		},
		"own key": func(c *config.Alipay) {
			c.PublicKeyFile = bare(must(x509.MarshalPKIXPublicKey(keys.Merchant.Public())))
		},
		"CONSOLE_ALIPAY_SELLER_ID":      func(c *config.Alipay) { c.SellerID = "" },
		"CONSOLE_ALIPAY_ROOT_CERT_FILE": func(c *config.Alipay) { c.AppCertFile = c.PublicKeyFile },
		"no RSA private key":            func(c *config.Alipay) { c.PrivateKeyFile = c.PublicKeyFile },
		"cannot read the file":          func(c *config.Alipay) { c.PrivateKeyFile = "MIISECRET" },
		"CONSOLE_ALIPAY_GATEWAY":        func(c *config.Alipay) { c.Gateway = "openapi.alipay.com" },
	} {
		c := good
		change(&c)
		if _, err := New(c); (err == nil) != (want == "") || (err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET"))) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCertificateMode(t *testing.T) {
	c, keys := settings(t)
	certificate := func(serial int64, key any) (path, name string) {
		template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
		der := must(x509.CreateCertificate(rand.Reader, template, template, key, keys.Alipay))
		return file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), certName(must(x509.ParseCertificate(der)))
	}
	var alipays, ours, roots string
	c.PublicKeyFile, alipays = certificate(1, keys.Alipay.Public())
	c.AppCertFile, ours = certificate(2, keys.Merchant.Public())
	c.RootCertFile, roots = certificate(3, keys.Alipay.Public())
	if link := payLink(must(New(c)), "A", "page", 0); link.Get("app_cert_sn") != ours || link.Get("alipay_root_cert_sn") != roots {
		t.Errorf("the link names %v", link)
	}
	reply := sandbox.NewAlipay(keys, time.Now).Reply("alipay.trade.query", `{"code":"40004","sub_code":"ACQ.TRADE_NOT_EXIST"}`)
	for named, want := range map[string]order.Signal{alipays: order.SaysNotFound, "another": order.SaysUnknown} {
		client := answering(t, c, `{"alipay_cert_sn":"`+named+`",`+reply[1:])
		if got := client.Query(t.Context(), &order.Payment{No: "P1"}); got.Signal != want {
			t.Errorf("certificate %s: %+v", named, got)
		}
	}
}
