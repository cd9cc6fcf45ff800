package swedbank

import (
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/html/charset"

	"paydesk/internal/money"
	"paydesk/internal/provider"
)

const (
	swish = "Swish"
	// maxElement bounds the memory that one tag or text can take.
	maxElement = 64 << 10
)

// A reference that was sent again has a suffix, which is no part of our number.
var resent = regexp.MustCompile(`^(PM\w{18})R\w{6}$`)

// metered fails once too much has been read since it was last reset.
type metered struct {
	io.Reader
	since int
}

func (m *metered) Read(p []byte) (int, error) {
	if m.since > maxElement {
		return 0, errors.New("an element is too long")
	}
	n, err := m.Reader.Read(p)
	m.since += n
	return n, err
}

type list struct {
	provider.Bill
	statedRows, rows int64
	// The sums are by currency.
	stated, found map[string]int64
}

// ReadBill is the provider.BillFormat of the transaction list, as XML of version 2. Only its Swish rows are ours.
func ReadBill(file *io.SectionReader, each func(provider.BillRow) error) (provider.Bill, error) {
	// The list names no zone, so its edges are wide.
	l := list{Bill: provider.Bill{Edge: 2 * time.Hour}, statedRows: -1, stated: map[string]int64{}, found: map[string]int64{}}
	meter := &metered{Reader: file}
	decoder := xml.NewDecoder(meter)
	decoder.CharsetReader = charset.NewReaderLabel
	for depth := 0; ; {
		token, err := decoder.Token()
		meter.since = 0
		switch {
		case errors.Is(err, io.EOF) && l.statedRows >= 0:
			return l.Bill, l.check()
		case (err != nil && l.statedRows < 0) || depth > 10:
			return l.Bill, provider.BadBill("not_swedbank")
		case err != nil:
			return l.Bill, provider.BadBill("damaged")
		}
		switch element := token.(type) {
		case xml.EndElement:
			depth--
		case xml.StartElement:
			line, _ := decoder.InputPos()
			if depth++; depth == 1 && element.Name.Local != "SalesAccountedTransactions" {
				return l.Bill, provider.BadBill("not_swedbank")
			}
			if err := l.read(element, line, each); err != nil {
				return l.Bill, err
			}
		}
	}
}

func (l *list) read(element xml.StartElement, line int, each func(provider.BillRow) error) error {
	get := func(name string) string {
		for _, a := range element.Attr {
			if strings.EqualFold(a.Name.Local, name) {
				return strings.TrimSpace(a.Value)
			}
		}
		return ""
	}
	switch element.Name.Local {
	case "SalesAccountedTransactions":
		l.statedRows, _ = strconv.ParseInt(get("TotalNoOfTransactions"), 10, 64)
	case "Service":
		if get("ServiceName") == swish {
			l.cover(get("FromDate"), get("ToDate"))
		}
	case "Currency":
		sum, _ := signed(get("Sum"), get("Currency"))
		l.stated[get("Currency")] += sum
	case "Transaction":
		minor, err := signed(get("Amount"), get("Currency"))
		if err != nil {
			return provider.BadBill("row", line)
		}
		l.rows++
		if l.found[get("Currency")] += minor; get("ServiceName") != swish || minor == 0 {
			l.Others++
			return nil
		}
		ours := provider.Clean(get("TransactionIdentity"))
		row := provider.BillRow{PaymentNo: resent.ReplaceAllString(ours, "$1"), TradeNo: provider.Clean(get("PayexTransactionNo")), Amount: money.Amount{Minor: minor, Currency: get("Currency")}}
		if minor < 0 {
			sale := provider.Clean(get("ReferencedTransaction"))
			row.Refund, row.Minor, row.RefundNo, row.PaymentNo, row.TradeNo = true, -minor, ours, sale, sale
		}
		return each(row)
	}
	return nil
}

func (l *list) cover(from, to string) {
	zone, _ := time.LoadLocation("Europe/Stockholm") // The zones are compiled in.
	since, _ := time.ParseInLocation(time.DateOnly, from, zone)
	last, _ := time.ParseInLocation(time.DateOnly, to, zone)
	if l.Since.IsZero() || since.Before(l.Since) {
		l.Since = since
	}
	if until := last.AddDate(0, 0, 1); until.After(l.Until) {
		l.Until = until
	}
}

func (l *list) check() error {
	if l.rows != l.statedRows {
		return provider.BadBill("totals", "TotalNoOfTransactions", strconv.FormatInt(l.statedRows, 10), strconv.FormatInt(l.rows, 10))
	}
	for code, sum := range l.found {
		if sum != l.stated[code] {
			return provider.BadBill("totals", "Sum", money.Amount{Minor: l.stated[code], Currency: code}.String(), money.Amount{Minor: sum, Currency: code}.String())
		}
	}
	if l.Since.IsZero() || !l.Since.Before(l.Until) {
		return provider.BadBill("no_swish")
	}
	return nil
}

func signed(text, code string) (int64, error) {
	digits, negative := strings.CutPrefix(text, "-")
	amount, err := money.Parse(digits, code)
	if negative {
		return -amount.Minor, err
	}
	return amount.Minor, err
}
