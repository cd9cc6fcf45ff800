package alipay

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/money"
	"paydesk/internal/order"
)

// These tests read messages that Alipay's own sandbox signed. They belong to other projects, so they
// are not kept here.
func sample(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("PAYDESK_SAMPLES")
	if dir == "" {
		t.Skip("PAYDESK_SAMPLES is not set")
	}
	return filepath.Join(dir, "alipay", name)
}

func sampleText(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(sample(t, name))))
}

func sampleSettings(t *testing.T) config.Alipay {
	t.Helper()
	key := sample(t, "keys/sandbox-alipay.crt")
	c, _ := settings(t)
	c.AppID, c.SellerID, c.PublicKeyFile = "9021000122682882", "2088721003899159", key
	return c
}

var oneFen = money.Amount{Minor: 1, Currency: "CNY"}

func TestSampleNotice(t *testing.T) {
	client := must(New(sampleSettings(t)))
	body := sampleText(t, "notify/sandbox-trade-success-plus.form")
	e, err := client.ReadNotice([]byte(body))
	if err != nil || e.Signal != order.SaysPaid || e.PaymentNo != "1703147160" || e.Amount != oneFen || e.Account != client.Account() ||
		!e.ProviderAt.Equal(time.Date(2023, 12, 21, 8, 26, 43, 0, time.UTC)) || strings.Contains(e.Digest, "2088722003899169") {
		t.Errorf("%+v, %v", e, err)
	}
	if _, err := client.ReadNotice([]byte(strings.Replace(body, "total_amount=0.01", "total_amount=0.02", 1))); err == nil {
		t.Error("an edited notice verifies")
	}
	if _, err := client.ReadNotice([]byte(sampleText(t, "notify/sandbox-return-url.form"))); err == nil || !strings.Contains(err.Error(), "not_a_notice") {
		t.Errorf("the browser's return must verify, and then be refused as no notice; got %v", err)
	}
}

func TestSampleReplies(t *testing.T) {
	c := sampleSettings(t)
	paid := answering(t, c, sampleText(t, "response/sandbox-query.json")).Query(t.Context(), &order.Payment{No: "1703141270"})
	if paid.Signal != order.SaysPaid || paid.Amount != oneFen || paid.TradeNo != "2023122122001499160501586202" {
		t.Errorf("query: %+v", paid)
	}
	closed := answering(t, c, sampleText(t, "response/sandbox-close.json")).Close(t.Context(), &order.Payment{No: "1703226647"})
	if closed.Signal != order.SaysClosed {
		t.Errorf("close: %+v", closed)
	}
	for name, method := range map[string]string{
		"precreate-escaped-slash": "alipay.trade.precreate", "refund": "alipay.trade.refund", "refund-query": "alipay.trade.fastpay.refund.query",
	} {
		if _, err := must(New(c)).readReply(method, []byte(sampleText(t, "response/sandbox-"+name+".json"))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSampleCertificateNames(t *testing.T) {
	c := sampleSettings(t)
	c.PublicKeyFile, c.RootCertFile = sample(t, "certs/alipayCertPublicKey_RSA2.crt"), sample(t, "certs/alipayRootCert.crt")
	c.AppCertFile = sample(t, "certs/appCertPublicKey_2021001161683774.crt")
	client := must(New(c))
	got := client.appCert + " " + client.trusted[0].cert + " " + client.rootCert
	if got != "866efef280dec9137a87d047ac446315 7513daaaa48aa3ba2e4018d84402479c 687b59193f3f462dd5336e5abf83c5d8_02941eef3187dddf3d3b83462e1dfcf6" {
		t.Error(got)
	}
}
