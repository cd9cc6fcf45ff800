package search

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
)

// aroundWindow is how far an order's creation may be from the time that a buyer remembers paying.
const aroundWindow = time.Hour

// AroundLayout is how Filter.Around is written.
const AroundLayout = "2006-01-02T15:04"

var (
	dayText   = regexp.MustCompile(`(?:(\d{4})[-/年]|\b)(\d{1,2})[-/月](\d{1,2})(?:[日号T]|\b)`)
	yesterday = regexp.MustCompile(`(?i)\byesterday\b|昨天|昨日`)
	// In a longer message, today is more likely the day of the complaint.
	today      = regexp.MustCompile(`(?i)^(?:i paid |我)?(?:今天|today )(?:付了)?[^\pL]+(?:元|块|yuan)?$|^(?:i paid )?[^\pL]+(?:元|块|yuan)? ?(?:今天|today)$`)
	clockText  = regexp.MustCompile(`(?i)(下午|晚上)?(\d{1,2}):(\d\d)(?::\d\d)? ?(pm)?`)
	markedSum  = regexp.MustCompile(`(?i)(?:¥|\bCNY) ?-?([\d,]*\d(?:\.\d+)?)|\b(\d[\d,]*(?:\.\d+)?) ?(?:元|块|yuan)|\b(\d[\d,]*\.\d{1,2})\b`)
	plainCount = regexp.MustCompile(`^-?(\d+)$`)
)

// asAmountAndTime reads text such as "I paid ¥68.00 on 2027-01-02 at 14:30" as a filter. A time with no day is
// today's, and a day with no year this year's. The filter that it makes is shown, so a wrong reading is plain to see.
func asAmountAndTime(text string, now time.Time) *Filter {
	number := func(digits string) int { n, _ := strconv.Atoi(digits); return n }
	var f Filter
	day := now.Format(time.DateOnly)
	if yesterday.MatchString(text) {
		day = now.AddDate(0, 0, -1).Format(time.DateOnly)
		f.From, f.To, text = day, day, yesterday.ReplaceAllString(text, " ")
	} else if today.MatchString(text) {
		f.From, f.To, text = day, day, strings.NewReplacer("today", " ", "今天", " ").Replace(strings.ToLower(text))
	}
	if m := dayText.FindStringSubmatch(text); m != nil {
		day = fmt.Sprintf("%d-%02d-%02d", cmp.Or(number(m[1]), now.Year()), number(m[2]), number(m[3]))
		f.From, f.To, text = day, day, strings.Replace(text, m[0], " ", 1)
	}
	if m := clockText.FindStringSubmatch(text); m != nil {
		hour := number(m[2])
		if m[1]+m[4] != "" && hour < 12 {
			hour += 12
		}
		f, text = Filter{Around: fmt.Sprintf("%sT%02d:%s", day, hour, m[3])}, strings.Replace(text, m[0], " ", 1)
	}
	m := markedSum.FindStringSubmatch(text)
	// Digits with no mark of money are an amount only beside a time; alone, they are a number that we do not have.
	if m == nil && f != (Filter{}) {
		m = plainCount.FindStringSubmatch(strings.Trim(text, " ,"))
	}
	if m == nil {
		return nil
	}
	f.Amount = cmp.Or(m[1:]...)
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

// restrictAmount reads the amount in each currency that the catalog sells in, and those with as many decimals, which imported orders may have.
func (f Filter) restrictAmount(ctx context.Context, db postgres.Reader, query *bun.SelectQuery) error {
	if f.Amount == "" {
		return nil
	}
	var currencies []string
	if err := db.Read(ctx, &currencies, `SELECT coalesce(json_agg(DISTINCT currency), '["CNY"]') FROM products`); err != nil {
		return fmt.Errorf("list currencies: %w", err)
	}
	var read []int64
	query.WhereGroup(" AND ", func(query *bun.SelectQuery) *bun.SelectQuery {
		for _, currency := range currencies {
			if amount, err := money.ParseTyped(f.Amount, currency); err == nil && !slices.Contains(read, amount.Minor) {
				read = append(read, amount.Minor)
				query.WhereOr("amount = ? AND currency = ANY (?)", amount.Minor, pgdialect.Array(money.Alike(currency)))
			}
		}
		return query
	})
	if read == nil {
		return fault.Field("amount", "amount", postgres.Excerpt(f.Amount, 40), "19.90")
	}
	return nil
}
