// Package search finds orders and users. It only reads.
package search

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/uptrace/bun/dialect/pgdialect"
	"golang.org/x/text/unicode/norm"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/subscription"
	"paydesk/internal/usage"
)

const (
	// MaxText is room for a pasted message from a buyer.
	MaxText  = 2000
	maxWords = 40
	// Fewer characters than minPrefix would list half the orders, and fewer digits than minNumber are no identifier in a sentence.
	minPrefix = 4
	minNumber = 8
)

// Results are the records that some text names.
type Results struct {
	Orders        []Row
	Users         []string
	Calls         []usage.Call
	Subscriptions []*subscription.Subscription
	// Unmatched are cases for a provider's trade that belongs to no order.
	Unmatched []order.Case
	// ByPrefix is set if the orders only start with the text.
	ByPrefix bool
	// Filter is set if the text named no record, and reads as an amount and perhaps a time.
	Filter *Filter
	// Cleaned is the text as it was read.
	Cleaned string
}

// Count is the number of records found.
func (r Results) Count() int {
	return len(r.Orders) + len(r.Users) + len(r.Calls) + len(r.Subscriptions) + len(r.Unmatched)
}

type match struct {
	Word         string                     `json:"word"`
	Exact        bool                       `json:"exact"`
	Order        *Row                       `json:"order"`
	User         string                     `json:"user"`
	Case         *order.Case                `json:"case"`
	Call         *usage.Call                `json:"usage"`
	Subscription *subscription.Subscription `json:"subscription"`
}

// Find looks for the numbers of orders, payments, trades, refunds and subscriptions, for request IDs, for users and for buyers' e-mail in pasted text.
// A match on the whole text hides matches on its words, and one in the same letter case hides the others.
func Find(ctx context.Context, db *postgres.DB, by authz.Actor, text string, now time.Time) (Results, error) {
	if err := audit.Require(ctx, db, by, authz.ReadOrders, audit.Entry{Action: audit.Search}); err != nil {
		return Results{}, err
	}
	if utf8.RuneCountInString(text) > MaxText {
		return Results{}, fault.Field("q", "too_long", MaxText)
	}
	results := Results{Cleaned: Clean(text)}
	whole, words := candidates(text, results.Cleaned)
	var matches []match
	if err := db.ReadShared(ctx, &matches, "SELECT find_records(?)", pgdialect.Array(append(words, whole...))); err != nil {
		return results, fmt.Errorf("search: %w", err)
	}
	if narrowed, ok := only(matches, func(m match) bool { return slices.Contains(whole, m.Word) }); ok {
		matches, _ = only(narrowed, func(m match) bool { return m.Exact })
	}
	for _, m := range matches {
		switch {
		case m.Order != nil && !slices.ContainsFunc(results.Orders, func(r Row) bool { return r.ID == m.Order.ID }):
			results.Orders = append(results.Orders, *m.Order)
		case m.Case != nil && !slices.ContainsFunc(results.Unmatched, func(c order.Case) bool { return c.ID == m.Case.ID }):
			results.Unmatched = append(results.Unmatched, *m.Case)
		case m.Call != nil && !slices.ContainsFunc(results.Calls, func(c usage.Call) bool { return c.RequestID == m.Call.RequestID }):
			results.Calls = append(results.Calls, *m.Call)
		case m.Subscription != nil && !slices.ContainsFunc(results.Subscriptions, func(s *subscription.Subscription) bool { return s.No == m.Subscription.No }):
			results.Subscriptions = append(results.Subscriptions, m.Subscription)
		case m.User != "" && !slices.Contains(results.Users, m.User):
			results.Users = append(results.Users, m.User)
		}
	}
	if results.Count() > 0 {
		return results, nil
	}
	if results.Filter = asAmountAndTime(results.Cleaned, now); results.Filter != nil || len(strings.TrimRight(results.Cleaned, ".*")) < minPrefix {
		return results, nil
	}
	results.ByPrefix = true
	err := db.Read(ctx, &results.Orders, `SELECT read_rows(ARRAY(SELECT id FROM orders
		WHERE lower(order_no) ~>=~ lower(?0) AND lower(order_no) ~<~ (lower(?0) || '~') ORDER BY lower(order_no) USING ~>~ LIMIT ?1))`,
		strings.TrimRight(results.Cleaned, ".*"), postgres.PageSize)
	if err != nil {
		return results, fmt.Errorf("search by prefix: %w", err)
	}
	return results, nil
}

// only keeps the matches that pass, unless none does.
func only(matches []match, passes func(match) bool) ([]match, bool) {
	if !slices.ContainsFunc(matches, passes) {
		return matches, false
	}
	return slices.DeleteFunc(matches, func(m match) bool { return !passes(m) }), true
}

// Clean undoes what chat apps and input methods do to an identifier: full-width forms, invisible
// characters, and the marks around it.
func Clean(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector) || r == utf8.RuneError:
			return -1
		case unicode.Is(unicode.Dash, r):
			return '-'
		}
		return r
	}, norm.NFKC.String(text))
	return strings.Trim(text, " #'\"`“”‘’「」()[]<>,;。、")
}

var identifier = regexp.MustCompile(`[A-Za-z0-9][A-Za-z0-9_.@+-]{2,}[A-Za-z0-9]`)

// candidates gives the readings of the whole text, and the words in it that look like identifiers.
func candidates(text, cleaned string) (whole, words []string) {
	for _, reading := range []string{strings.TrimSpace(postgres.Excerpt(text, len(text))), cleaned, strings.ReplaceAll(cleaned, " ", "")} {
		if reading != "" && !slices.Contains(whole, reading) {
			whole = append(whole, reading)
		}
	}
	for _, word := range identifier.FindAllString(cleaned, -1) {
		// A plain word or a short number in a sentence is most likely just that.
		plain := !strings.ContainsAny(word, "0123456789_@") || (len(word) < minNumber && strings.Trim(word, "0123456789.") == "")
		if len(words) < maxWords && !plain && !slices.Contains(whole, word) && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return whole, words
}
