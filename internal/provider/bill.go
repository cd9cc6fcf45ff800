package provider

import (
	"context"
	"errors"
	"io"
	"time"

	"paydesk/internal/fault"
	"paydesk/internal/money"
)

// MaxBill is the most bytes of a bill, packed or unpacked: about two million rows.
const MaxBill = 512 << 20

// BillRow is one payment or refund as a provider lists it. Its amount is above zero.
type BillRow struct {
	Refund    bool   `json:"refund"`
	PaymentNo string `json:"payment_no"`
	TradeNo   string `json:"trade_no"`
	RefundNo  string `json:"refund_no"`
	money.Amount
}

// Bill is what a bill says of itself.
type Bill struct {
	// Seller is how the provider's Account ends, if the bill is of that account. It is empty if the bill does not say.
	Seller       string
	Since, Until time.Time
	// Edge is how far our time of a payment may be from the one that put it on a bill.
	Edge time.Duration
	// Others counts the rows of methods that Paydesk does not take.
	Others int64
}

// BillFormat reads a bill's rows. Its rows count only if it ends without an error: it checks the file's own totals last.
type BillFormat func(file *io.SectionReader, each func(BillRow) error) (Bill, error)

// BadBill is the Invalid fault for a file that is no whole bill.
func BadBill(key string, args ...any) error { return fault.Field("file", "bill_"+key, args...) }

// ErrNoBill is a provider saying that it has no bill for a day: not yet, or none at all.
var ErrNoBill = errors.New("the provider has no bill for this day, or not yet")

// BillFetcher is a provider whose daily bills can be downloaded.
type BillFetcher interface {
	Provider
	// NewestBill is the last day, as 2027-03-31, whose bill should be ready. BillDay is the time that a day's bill covers.
	NewestBill(now time.Time) string
	BillDay(day string) (since, until time.Time)
	// FetchBill writes at most MaxBill bytes and one more.
	FetchBill(ctx context.Context, day string, to io.Writer) error
}

// Origin is how to take over a provider's payments from another system.
type Origin struct {
	Provider string
	// Currency is the one that it takes. An order that names no provider is taken to be of the one for its currency.
	Currency string
	// Names are what people call it, in lower case.
	Names []string
	// Adopt reads what a file has as the provider's number. It is false if the provider could not be asked about the payment.
	Adopt func(number string) (method, tradeNo, reference string, reachable bool)
}
