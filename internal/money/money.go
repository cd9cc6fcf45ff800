// Package money holds amounts as integers in minor units, and turns them to and from text without floats.
package money

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bojanz/currency"
	"golang.org/x/text/unicode/norm"
)

// Amount is a sum of money. Minor counts the currency's smallest unit: fen for CNY, yen for JPY.
type Amount struct {
	Minor    int64  `json:"amount"`
	Currency string `json:"currency"`
}

// Known reports whether code is an ISO 4217 currency.
func Known(code string) bool { return code != "" && currency.IsValid(code) }

// Parse reads major units, such as "19.90". It refuses what it cannot hold exactly.
func Parse(text, code string) (Amount, error) {
	if !Known(code) {
		return Amount{}, fmt.Errorf("%q is not a supported currency", code)
	}
	places := decimals(code)
	whole, fraction, _ := strings.Cut(text, ".")
	if whole == "" || strings.Trim(whole+fraction, "0123456789") != "" {
		return Amount{}, fmt.Errorf("%q is not an amount", text)
	}
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > places {
		return Amount{}, fmt.Errorf("%q has more than the %d decimals of %s", text, places, code)
	}
	minor, err := strconv.ParseInt(whole+fraction+strings.Repeat("0", places-len(fraction)), 10, 64)
	if err != nil {
		return Amount{}, fmt.Errorf("%q is too large an amount", text)
	}
	return Amount{Minor: minor, Currency: code}, nil
}

var thousands = regexp.MustCompile(`^\d{1,3}(,\d{3})+(\.\d*)?$`)

// Plain undoes how people type a number: full-width forms, spaces around it, commas between thousands.
func Plain(text string) string {
	text = strings.TrimSpace(strings.ReplaceAll(norm.NFKC.String(text), "。", "."))
	if thousands.MatchString(text) {
		return strings.ReplaceAll(text, ",", "")
	}
	return text
}

// ParseTyped is Parse for what a person typed or pasted, which may carry the currency's code or a yuan sign.
func ParseTyped(text, code string) (Amount, error) {
	return Parse(Plain(strings.NewReplacer(code, "", "¥", "", "元", "").Replace(strings.ToUpper(Plain(text)))), code)
}

// Decimal is the amount in major units, as Parse reads it: "1068.00".
func (a Amount) Decimal() string { return a.format("") }

// Grouped is the amount in major units, for people: "1,068.00".
func (a Amount) Grouped() string { return a.format(",") }

// String is the amount with its currency: "CNY 1,068.00".
func (a Amount) String() string { return a.Currency + " " + a.Grouped() }

func (a Amount) format(separator string) string {
	places := decimals(a.Currency)
	digits, negative := strings.CutPrefix(strconv.FormatInt(a.Minor, 10), "-")
	digits = strings.Repeat("0", max(0, places+1-len(digits))) + digits
	text, fraction := digits[:len(digits)-places], digits[len(digits)-places:]
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + separator + text[i:]
	}
	if places > 0 {
		text += "." + fraction
	}
	if negative {
		return "-" + text
	}
	return text
}

func decimals(code string) int {
	digits, _ := currency.GetDigits(code)
	return int(digits)
}

// Alike lists the currencies that have as many decimals as code, itself included.
func Alike(code string) []string {
	return slices.DeleteFunc(slices.Clone(currency.GetCurrencyCodes()), func(other string) bool { return decimals(other) != decimals(code) })
}

// Add adds an amount to its currency's among the sums. Nothing adds nothing.
func Add(sums []Amount, a Amount) []Amount {
	for i := range sums {
		if sums[i].Currency == a.Currency {
			sums[i].Minor += a.Minor
			return sums
		}
	}
	if a.Minor == 0 {
		return sums
	}
	return append(sums, a)
}
