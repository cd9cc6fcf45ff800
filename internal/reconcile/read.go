package reconcile

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
)

// Classes are what a row of a bill, or a record of ours, can turn out to be. Edge is ours, and may be on the next or last bill.
var Classes = []string{"matched", "only_theirs", "only_ours", "amount", "edge"}

// Bill is a reconciled bill.
type Bill struct {
	ID       int64     `json:"id"`
	Provider string    `json:"provider"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
	// Held names why its differences were left alone, if they were.
	Held   string    `json:"held"`
	By     string    `json:"reconciled_by"`
	At     time.Time `json:"reconciled_at"`
	Totals []Total   `json:"totals"`
	// States counts its differences by what became of them.
	States map[string]int64 `json:"states"`
}

// Total is the payments or refunds of one class and currency.
type Total struct {
	Class  string `json:"class"`
	Refund bool   `json:"refund"`
	Count  int64  `json:"count"`
	money.Amount
}

// Sum is a count and its money.
type Sum struct {
	Count int64
	Money []money.Amount
}

// Sum adds up the payments, or the refunds, of a class.
func (b Bill) Sum(class string, refunds bool) (sum Sum) {
	for _, t := range b.Totals {
		if t.Class == class && t.Refund == refunds {
			sum.Count, sum.Money = sum.Count+t.Count, money.Add(sum.Money, t.Amount)
		}
	}
	return sum
}

// Count counts the payments and refunds of the classes.
func (b Bill) Count(classes ...string) (count int64) {
	for _, class := range classes {
		count += b.Sum(class, false).Count + b.Sum(class, true).Count
	}
	return count
}

// Days are the first and last day that it covers. A bill starts at its provider's midnight, so noon is in that day everywhere near.
func (b Bill) Days() string {
	first, last := b.Since.UTC().Add(12*time.Hour).Format(time.DateOnly), b.Until.UTC().Add(-12*time.Hour).Format(time.DateOnly)
	if first >= last {
		return first
	}
	return first + " – " + last
}

// Difference is a payment or refund on which a bill and our records differed.
type Difference struct {
	ID        int64  `json:"id"`
	Class     string `json:"class"`
	Refund    bool   `json:"refund"`
	OrderNo   string `json:"order_no"`
	PaymentNo string `json:"payment_no"`
	TradeNo   string `json:"trade_no"`
	RefundNo  string `json:"refund_no"`
	Theirs    int64  `json:"theirs"`
	Ours      int64  `json:"ours"`
	Currency  string `json:"currency"`
	State     string `json:"state"`
}

// Shown is one of its amounts as text; empty for none.
func (d Difference) Shown(minor int64) string {
	if minor == 0 {
		return ""
	}
	return money.Amount{Minor: minor, Currency: d.Currency}.String()
}

// Fetch is a daily bill that has not come.
type Fetch struct {
	Provider string `json:"provider"`
	Day      string `json:"day"`
	Attempts int    `json:"attempts"`
	Problem  string `json:"problem"`
	// DueAt is zero once it is given up.
	DueAt time.Time `json:"due_at"`
}

// Overview is a page of bills, newest first, and the days that are missing.
type Overview struct {
	postgres.Page[Bill]
	Missing []Fetch
}

const selectBills = "SELECT b.*, (SELECT json_object_agg(state, n) FROM (SELECT state, count(*) AS n FROM differences WHERE bill_id = b.id GROUP BY 1) s) AS states FROM bills b "

func (s *Service) mayRead(ctx context.Context, by authz.Actor) error {
	return audit.Require(ctx, s.DB, by, authz.ReadHealth, audit.Entry{Action: audit.ViewHealth})
}

// Overview reads one for a person. A day that was uploaded by hand is not missing.
func (s *Service) Overview(ctx context.Context, by authz.Actor, before postgres.Cursor) (o Overview, err error) {
	if err := s.mayRead(ctx, by); err != nil {
		return o, err
	}
	err = s.DB.Read(ctx, &o, `SELECT json_build_object('rows', (SELECT json_agg(b) FROM (`+selectBills+`WHERE id < ? ORDER BY id DESC LIMIT ?) b),
		'missing', (SELECT json_agg(f) FROM (SELECT * FROM bill_fetches f WHERE problem <> '' AND NOT EXISTS (SELECT FROM bills
			WHERE provider = f.provider AND held = '' AND f.day + time '08:00' BETWEEN since AND until) ORDER BY day DESC LIMIT 10) f))`,
		cmp.Or(before.ID, math.MaxInt64), postgres.PageSize+1)
	o.Page = postgres.NewPage(o.Rows, func(b Bill) postgres.Cursor { return postgres.Cursor{At: b.At, ID: b.ID} })
	return o, err
}

// Report is a bill, and a page of its differences.
type Report struct {
	Bill
	postgres.Page[Difference]
}

// Report reads one, with the differences of one class, or of any.
func (s *Service) Report(ctx context.Context, by authz.Actor, id int64, class string, after postgres.Cursor) (r Report, err error) {
	if err := s.mayRead(ctx, by); err != nil {
		return r, err
	}
	err = s.DB.Read(ctx, &r, `SELECT to_jsonb(b) || jsonb_build_object('rows', (SELECT json_agg(d) FROM (SELECT *, (SELECT order_no FROM orders WHERE id = order_id)
		FROM differences WHERE bill_id = ?0 AND ?1 IN ('', class) AND id > ?2 ORDER BY id LIMIT ?3) d)) FROM (`+selectBills+"WHERE id = ?0) b", id, class, after.ID, postgres.PageSize+1)
	if errors.Is(err, postgres.ErrNotFound) {
		err = fault.New(fault.NotFound, "no_page")
	}
	r.Page = postgres.NewPage(r.Rows, func(d Difference) postgres.Cursor { return postgres.Cursor{At: r.At, ID: d.ID} })
	return r, err
}

var columns = []export.Column{
	{Name: "difference", SQL: "class"}, {Name: "kind", SQL: "CASE WHEN refund THEN 'refund' ELSE 'payment' END"},
	{Name: "order_no", SQL: "coalesce((SELECT order_no FROM orders WHERE id = order_id), '')"}, {Name: "payment_no"}, {Name: "provider_trade_no", SQL: "trade_no"}, {Name: "refund_no"},
	{Name: "currency"}, {Name: "theirs", Kind: export.Money}, {Name: "ours", Kind: export.Money}, {Name: "outcome", SQL: "state"},
}

// Export streams a bill's differences. It is itself logged.
func (s *Service) Export(ctx context.Context, by authz.Actor, id int64, zone *time.Location, format export.Format, out io.Writer) error {
	filter := map[string]int64{"bill": id}
	query := s.DB.Long.NewSelect().Table("differences").Where("bill_id = ?", id).Order("id")
	return audit.ExportTable(ctx, s.DB, by, authz.ExportOrders, audit.ExportReport, filter, format, out, func() (export.Table, error) {
		return export.Table{Columns: columns, Query: query, Zone: zone, TotalsBy: []string{"difference", "kind"}}, nil
	})
}
