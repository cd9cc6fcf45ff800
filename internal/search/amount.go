package search

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
)

// aroundWindow is how far an order's creation may be from the time that a buyer remembers paying.
const aroundWindow = time.Hour

// AroundLayout is how Filter.Around is written.
const AroundLayout = "2006-01-02T15:04"

var (
	dayText    = regexp.MustCompile(`(\d{4})[-/年](\d{1,2})[-/月](\d{1,2})日?T?`)
	clockText  = regexp.MustCompile(`(\d{1,2}):(\d\d)(?::\d\d)?`)
	amountText = regexp.MustCompile(`^-?(?:¥|[A-Za-z]{3})? ?-?([\d,]+(?:\.\d+)?) ?(?:元|[A-Za-z]{3})?$`)
)

// asAmountAndTime reads text such as "¥68.00 2027-01-02 14:30" as a filter. A time with no day is today's.
func asAmountAndTime(text string, now time.Time) *Filter {
	number := func(digits string) int { n, _ := strconv.Atoi(digits); return n }
	var f Filter
	day := now.Format(time.DateOnly)
	if m := dayText.FindStringSubmatch(text); m != nil {
		day = fmt.Sprintf("%s-%02d-%02d", m[1], number(m[2]), number(m[3]))
		f.From, f.To, text = day, day, strings.Replace(text, m[0], " ", 1)
	}
	if m := clockText.FindStringSubmatch(text); m != nil {
		f, text = Filter{Around: fmt.Sprintf("%sT%02d:%s", day, number(m[1]), m[2])}, strings.Replace(text, m[0], " ", 1)
	}
	text = strings.Trim(text, " ,")
	m := amountText.FindStringSubmatch(text)
	// Digits alone, or after letters, are more likely a number that we do not have.
	if m == nil || (f == Filter{} && !strings.ContainsAny(text, ".¥元")) {
		return nil
	}
	f.Amount = m[1]
	return &f
}

func (f Filter) restrictTime(query *bun.SelectQuery, zone *time.Location) error {
	if f.Around == "" {
		return nil
	}
	at, err := time.ParseInLocation(AroundLayout, strings.Replace(f.Around[:min(len(f.Around), len(AroundLayout))], " ", "T", 1), zone)
	if err != nil || at.Year() < 1970 {
		return fault.Field("around", "date_time")
	}
	query.Where("created_at BETWEEN ? AND ?", at.Add(-aroundWindow), at.Add(aroundWindow))
	return nil
}

// restrictAmount reads the amount in each currency that the catalog sells in.
func (f Filter) restrictAmount(ctx context.Context, db postgres.Reader, query *bun.SelectQuery) error {
	if f.Amount == "" {
		return nil
	}
	var currencies []string
	if err := db.Read(ctx, &currencies, `SELECT coalesce(json_agg(DISTINCT currency), '["CNY"]') FROM products`); err != nil {
		return fmt.Errorf("list currencies: %w", err)
	}
	readable := false
	query.WhereGroup(" AND ", func(query *bun.SelectQuery) *bun.SelectQuery {
		for _, currency := range currencies {
			if amount, err := money.ParseTyped(f.Amount, currency); err == nil {
				readable = true
				query.WhereOr("amount = ? AND currency = ?", amount.Minor, currency)
			}
		}
		return query
	})
	if !readable {
		return fault.Field("amount", "amount", postgres.Excerpt(f.Amount, 40), "19.90")
	}
	return nil
}
