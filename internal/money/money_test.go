package money_test

import (
	"fmt"
	"math/big"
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

func FuzzAmount(f *testing.F) {
	for _, typed := range []string{"19.90", "¥1,068.5", "６８。００元", "92233720368547758.07", "1e3", "-0", "1.2.3"} {
		f.Add(typed, "CNY")
		f.Add(typed, "JPY")
	}
	f.Fuzz(func(t *testing.T, text, code string) {
		if a, err := money.Parse(text, code); err == nil {
			written, _ := new(big.Rat).SetString(text)
			if read, _ := new(big.Rat).SetString(a.Decimal()); written == nil || read.Cmp(written) != 0 {
				t.Errorf("%q is read as %s", text, a)
			}
		}
		if a, err := money.ParseTyped(text, code); err == nil {
			if again, err := money.ParseTyped(a.String(), code); err != nil || again != a || a.Minor < 0 {
				t.Errorf("%q is read as %s, and that as %s", text, a, again)
			}
		}
	})
}
