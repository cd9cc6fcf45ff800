package money_test

import (
	"fmt"
	"strings"
	"testing"

	"paydesk/internal/money"
)

func TestEveryAmountUpToAThousandYuanIsExact(t *testing.T) {
	for fen := int64(1); fen <= 100_000; fen++ {
		text := fmt.Sprintf("%d.%02d", fen/100, fen%100)
		got, err := money.Parse(text, "CNY")
		if err != nil || got.Minor != fen || got.Decimal() != text {
			t.Fatalf("%s became %+v, %v", text, got, err)
		}
	}
}

func TestText(t *testing.T) {
	for want, amount := range map[string]money.Amount{
		"JPY 80,000": {Minor: 80000, Currency: "JPY"}, "CNY 1,234,567.05": {Minor: 123456705, Currency: "CNY"},
		"CNY -0.05": {Minor: -5, Currency: "CNY"}, "KWD 1.005": {Minor: 1005, Currency: "KWD"},
	} {
		if got := amount.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRefusalsNameTheValue(t *testing.T) {
	for _, text := range []string{"1.005", "", ".5", "-1", "1e3", "1,00", "1.2.3", " 1", "99999999999999999999"} {
		if _, err := money.Parse(text, "CNY"); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", text)) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := money.Parse("1", "RMB"); err == nil || !strings.Contains(err.Error(), "RMB") {
		t.Errorf("got %v", err)
	}
}
