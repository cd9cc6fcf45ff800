// Package reconcile compares providers' bills with our records. It changes no order itself: each difference goes to
// the transition service, which asks the provider.
package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/transition"
)

// maxStrangers is how many payments that we do not know a bill may have. Beyond it, the file is most likely
// not ours, or our orders are not imported yet, and a case for each would bury the real ones.
const maxStrangers = 1000

// Why a bill's differences are left alone.
const (
	otherAccount = "other_account"
	strangers    = "strangers"
)

// Service reconciles bills.
type Service struct {
	DB          *postgres.DB
	Transitions *transition.Service
	// Formats are by provider.
	Formats map[string]provider.BillFormat
}

// Providers lists those whose bills can be read.
func (s *Service) Providers() []string { return slices.Sorted(maps.Keys(s.Formats)) }

// Result names a reconciled bill. Repeat is set if it had been reconciled before, so that nothing changed.
type Result struct {
	ID     int64
	Repeat bool
}

// Upload reconciles a bill that a person sends. open is called only once they may; it gives the provider and the file.
func (s *Service) Upload(ctx context.Context, by authz.Actor, open func() (string, io.Reader, error)) (Result, error) {
	if err := audit.Require(ctx, s.DB, by, authz.Operate, audit.Entry{Action: audit.Reconcile}); err != nil {
		return Result{}, err
	}
	name, content, err := open()
	if err != nil {
		return Result{}, err
	}
	return s.spooled(ctx, by, name, func(to io.Writer) error {
		_, err := io.Copy(to, io.LimitReader(content, provider.MaxBill+1))
		return err
	})
}

// spooled reconciles what write gives, through a temporary file, since a zip is read from its end.
func (s *Service) spooled(ctx context.Context, by authz.Actor, name string, write func(io.Writer) error) (Result, error) {
	file, err := os.CreateTemp("", "paydesk-bill-*")
	if err != nil {
		return Result{}, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	if err := write(file); err != nil {
		return Result{}, err
	}
	return s.File(ctx, by, name, file, 0)
}

// File compares a bill with our records, and stores the differences for the workers to check after a wait.
// Its caller has checked by's permission. A file that is no whole bill is an Invalid fault, and nothing is stored.
func (s *Service) File(ctx context.Context, by authz.Actor, name string, file *os.File, wait time.Duration) (result Result, err error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return result, err
	case s.Formats[name] == nil:
		return result, fault.Field("provider", "one_of", strings.Join(s.Providers(), ", "))
	case info.Size() > provider.MaxBill:
		return result, provider.BadBill("too_large", provider.MaxBill>>20)
	}
	err = s.DB.InLongTx(ctx, func(tx *postgres.Tx) error {
		bill, digest, err := stage(ctx, tx, s.Formats[name], io.NewSectionReader(file, 0, info.Size()))
		if err != nil {
			return err
		}
		// A bill that was held is looked at anew, since what held it may have been put right.
		tx.Lock("bills of " + name)
		tx.Write("DELETE FROM bills WHERE provider = ? AND digest = ? AND held <> ''", name, digest)
		err = tx.Read(ctx, &result.ID, "SELECT to_json(coalesce(max(id), 0)) FROM bills WHERE provider = ? AND digest = ?", name, digest)
		if result.Repeat = result.ID != 0; result.Repeat || err != nil {
			return err
		}
		err = tx.Read(ctx, &result.ID, "INSERT INTO bills (provider, digest, since, until, reconciled_by, reconciled_at) VALUES (?, ?, ?, ?, ?, ?) RETURNING to_json(id)",
			name, digest, bill.Since, bill.Until, by.Email, tx.Now)
		audit.Record(tx, by, audit.Entry{
			Action: audit.Reconcile, Target: fmt.Sprint("bill ", result.ID), Detail: fmt.Sprint(name, " ", bill.Since.Format(time.DateOnly), " sha256=", digest),
		})
		return cmp.Or(err, comparison{id: result.ID, provider: name, account: s.account(name), Bill: bill, wait: wait}.run(ctx, tx))
	})
	return result, err
}

// account is the provider's that is set up, or empty.
func (s *Service) account(name string) string {
	for _, p := range s.Transitions.Providers() {
		if p.Name() == name {
			return p.Account()
		}
	}
	return ""
}

// stage copies a bill's rows into the table listed, and gives their hash.
func stage(ctx context.Context, tx *postgres.Tx, format provider.BillFormat, file *io.SectionReader) (bill provider.Bill, digest string, err error) {
	sum := sha256.New()
	tx.Write("CREATE TEMP TABLE listed (refund boolean, payment_no text, trade_no text, refund_no text, currency text, theirs bigint) ON COMMIT DROP")
	err = tx.Copy(ctx, "listed", func(row *postgres.CopyRow, send func() error) (err error) {
		bill, err = format(file, func(r provider.BillRow) error {
			_, _ = fmt.Fprintln(sum, r.PaymentNo, r.TradeNo, r.RefundNo, r.Minor)
			row.Text(strconv.FormatBool(r.Refund), r.PaymentNo, r.TradeNo, r.RefundNo, r.Currency).Number(r.Minor)
			return send()
		})
		return err
	})
	_, _ = fmt.Fprintln(sum, bill.Seller, bill.Since.Unix(), bill.Until.Unix())
	return bill, fmt.Sprintf("%x", sum.Sum(nil)), err
}
