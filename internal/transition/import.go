package transition

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

// anyAccount binds an imported payment to whichever account its provider is set up with.
const anyAccount = ""

// Imported is an order from another system, with its one payment, if it has one. A product with no version is fulfilled elsewhere.
type Imported struct {
	// Row is where the file has it.
	Row int
	order.Order
	Payment order.Payment
}

// Clash is a row that contradicts another, or an order that is here already.
type Clash struct {
	Row     int    `json:"row"`
	Column  string `json:"column"`
	Problem string `json:"problem"`
}

// ImportResult says what an import did, or would do. If there are clashes, it did nothing.
type ImportResult struct {
	New     map[order.State]int `json:"new"`
	Present int                 `json:"present"`
	Clashes []Clash             `json:"clashes"`
}

// ImportJob is one import.
type ImportJob struct {
	// Read gives each order to add. If it fails, nothing is imported.
	Read   func(add func(*Imported) error) error
	DryRun bool
	// About is for the audit log, and Step is told the name of each step after the reading.
	About string
	Step  func(name string)
}

var errUndo = errors.New("undo")

// Import loads all of a file's orders or none, for the operator. Orders that are here already stay as they are.
// It tells the merchant nothing, and delivers nothing.
func (s *Service) Import(ctx context.Context, job ImportJob) (result ImportResult, err error) {
	err = s.db.InLongTx(ctx, func(tx *postgres.Tx) error {
		tx.Lock("import")
		if err := stage(ctx, tx, job.Read); err != nil {
			return err
		}
		job.Step("comparing")
		if err := tx.Read(ctx, &result, compareImported); err != nil || job.DryRun || result.Clashes != nil {
			return cmp.Or(err, errUndo)
		}
		audit.Record(tx, authz.Operator, audit.Entry{Action: audit.Import, Detail: fmt.Sprint(job.About, " ", postgres.JSON(result))})
		return store(ctx, tx, job.Step)
	})
	if errors.Is(err, errUndo) {
		err = nil
	}
	return result, err
}

const stagedColumns = `(row, version, amount, credits, membership_days, outside, webhook, order_no, token, user_id, sku, name, currency, state, reason, paid_by,
	payment_no, provider, account, method, payment_state, trade_no, reference, created_at, expires_at, paid_at, due_at, next_query_at)`

func stage(ctx context.Context, tx *postgres.Tx, read func(func(*Imported) error) error) error {
	tx.Write(`CREATE TEMP TABLE imported (id bigint DEFAULT nextval('orders_id_seq'), row int, version int, amount bigint, credits bigint, membership_days int, outside bigint,
		webhook boolean, order_no text, token text, user_id text, sku text, name text, currency text, state text, reason text, paid_by text,
		payment_no text, provider text, account text, method text, payment_state text, trade_no text, reference text,
		created_at timestamptz, expires_at timestamptz, paid_at timestamptz, due_at timestamptz, next_query_at timestamptz) ON COMMIT DROP`)
	return tx.Copy(ctx, "imported "+stagedColumns, func(row *postgres.CopyRow, send func() error) error {
		return read(func(i *Imported) error {
			i.schedule(tx.Now)
			o, p := &i.Order, &i.Payment
			row.Number(int64(i.Row), int64(o.Version), o.Minor, o.Credits, int64(o.MembershipDays), p.Outside).
				Text(strconv.FormatBool(o.Webhook), o.No, rand.Text(), o.UserID, o.SKU, o.Name, o.Currency, string(o.State), string(o.Reason), o.PaidBy).
				Text(p.No, p.Provider, p.Account, p.Name, string(p.State), p.TradeNo, p.Reference).Time(o.CreatedAt, o.ExpiresAt, o.PaidAt, o.DueAt(), p.NextQueryAt)
			return send()
		})
	})
}

// schedule hands an unfinished order to the timers. With no expiry of its own, it has the usual time to be paid, from now.
func (i *Imported) schedule(now time.Time) {
	if from := i.CreatedAt; i.ExpiresAt.IsZero() {
		if i.Open() && i.State != order.Failed {
			from = now
		}
		i.ExpiresAt = from.Add(DefaultExpiresIn * time.Second)
	}
	if i.Payment.Live() {
		i.Payment.NextQueryAt = now
		i.Payments = []order.Payment{i.Payment}
	}
}

const compareImported = `ANALYZE imported (order_no, payment_no);
	CREATE TEMP TABLE present ON COMMIT DROP AS SELECT i.row, CASE WHEN i.user_id <> o.user_id THEN 'user_id' WHEN i.currency <> o.currency THEN 'currency'
		WHEN i.amount <> o.amount THEN 'amount' END AS differs FROM imported i JOIN orders o USING (order_no);
	CREATE TEMP TABLE clashes ON COMMIT DROP AS
		SELECT max(row) AS row, 'order_no' AS column, 'row ' || min(row) || ' has the same' AS problem FROM imported GROUP BY order_no HAVING count(*) > 1
		UNION ALL SELECT row, differs, 'an order with this number is here already, with another ' || differs FROM present WHERE differs IS NOT NULL;
	DELETE FROM imported i USING present p WHERE i.row = p.row;
	SELECT json_build_object('present', (SELECT count(*) FROM present), 'new', (SELECT json_object_agg(state, n) FROM (SELECT state, count(*) AS n FROM imported GROUP BY 1) s),
		'clashes', (SELECT json_agg(c) FROM (SELECT * FROM clashes
			UNION ALL SELECT max(row), 'payment_no', 'row ' || min(row) || ' has the same' FROM imported WHERE payment_no <> '' GROUP BY payment_no HAVING min(order_no) <> max(order_no)
			UNION ALL SELECT row, 'payment_no', 'another order here has this payment' FROM imported JOIN payments USING (payment_no) ORDER BY 1 LIMIT 50) c))`

func store(ctx context.Context, tx *postgres.Tx, step func(string)) error {
	for _, s := range []struct {
		name  string
		write func()
	}{
		{"storing orders", func() {
			ledger.OpenAccounts(tx, "SELECT DISTINCT user_id FROM imported")
			tx.Write(`INSERT INTO orders (id, order_no, token, request_hash, user_id, sku, version, name, amount, currency, credits, membership_days, webhook, state, reason, paid_by,
					created_at, expires_at, paid_at, due_at)
				SELECT id, order_no, token, 'imported', user_id, sku, nullif(version, 0), name, amount, currency, credits, membership_days, webhook, state, reason, paid_by,
					created_at, expires_at, paid_at, due_at FROM imported`)
		}},
		{"storing payments", func() {
			tx.Write(`INSERT INTO payments (payment_no, order_id, provider, account, method, state, trade_no, reference, amount, outside, created_at, expires_at, paid_at, next_query_at)
				SELECT payment_no, id, provider, account, method, payment_state, trade_no, reference, amount, outside, created_at, expires_at, paid_at, next_query_at
				FROM imported WHERE payment_no <> ''`)
		}},
		{"storing timelines", func() {
			orderdb.AppendToEach(tx, "SELECT id, payment_no, state FROM imported", order.OrderImported, order.FromImport)
			// A notice that came before its payment is matched now, and a query says whether it still stands.
			const met = `FROM imported i JOIN cases c USING (payment_no, provider) WHERE c.order_id IS NULL AND c.closed_at IS NULL AND i.account = '' AND c.amount + c.refunded = i.amount AND c.refunded = i.outside`
			tx.Write(`UPDATE payments SET next_query_at = ?0, hinted_at = ?0 WHERE payment_no IN (SELECT payment_no `+met+`);
				UPDATE orders SET due_at = ?0 WHERE id IN (SELECT i.id `+met+`)`, tx.Now)
			cases.ResolveEach(tx, "SELECT c.id "+met)
			tx.Write("ANALYZE orders, payments, accounts")
		}},
	} {
		step(s.name)
		s.write()
		if err := tx.Flush(ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
