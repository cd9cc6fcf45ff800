package alipay

import (
	"archive/zip"
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/width"

	"paydesk/internal/money"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

const (
	detailTitle = "支付宝业务明细查询"
	maxLine     = 16 << 10
	// A real bill packs to about a tenth.
	maxPacking = 100
	maxEntries = 100
)

// ReadBill is the provider.BillFormat of the trade bill: the zip that Alipay gives, or the detail file in it.
func ReadBill(file *io.SectionReader, each func(provider.BillRow) error) (provider.Bill, error) {
	magic := make([]byte, 2)
	if _, _ = file.ReadAt(magic, 0); string(magic) != "PK" {
		return readDetail(file, each)
	}
	archive, err := zip.NewReader(file, file.Size())
	if err != nil || len(archive.File) > maxEntries {
		return provider.Bill{}, provider.BadBill("damaged")
	}
	var details []*zip.File
	for _, entry := range archive.File {
		// The reader stops at the size that an entry states, so this bounds what is unpacked.
		if size := entry.UncompressedSize64; size > provider.MaxBill || (size > 1<<20 && size > maxPacking*uint64(file.Size())) {
			return provider.Bill{}, provider.BadBill("too_large", provider.MaxBill>>20)
		}
		// The entries' names are not in UTF-8, so each is known by its first line.
		if content, err := entry.Open(); err == nil {
			if first := newLines(content); first.Scan() && strings.Contains(first.Text(), detailTitle) {
				details = append(details, entry)
			}
		}
	}
	if len(details) != 1 {
		return provider.Bill{}, provider.BadBill("not_one_detail", len(details))
	}
	content, err := details[0].Open()
	if err != nil {
		return provider.Bill{}, provider.BadBill("damaged")
	}
	return readDetail(content, each)
}

func newLines(file io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(simplifiedchinese.GB18030.NewDecoder())))
	lines.Buffer(make([]byte, maxLine), maxLine)
	return lines
}

// The columns that are read, in the order of billColumns.
const (
	colTrade = iota
	colPayment
	colKind
	colCreated
	colAmount
	colReceived
	colRefund
)

var billColumns = []string{"支付宝交易号", "商户订单号", "业务类型", "创建时间", "订单金额(元)", "商家实收(元)", "退款批次号/请求号"}

var (
	sellerLine = regexp.MustCompile(`^#账号:\[(\d{16})`)
	periodLine = regexp.MustCompile(`起始日期:\[(.+?)\].*终止日期:\[(.+?)\]`)
	totalLine  = regexp.MustCompile(`^#(交易|退款)合计:(\d+)笔.*?共-?([\d.]+)元`)
)

type total struct{ rows, fen int64 }

func (t total) String() string {
	return strconv.FormatInt(t.rows, 10) + " / " + money.Amount{Minor: t.fen, Currency: currency}.String()
}

type detail struct {
	provider.Bill
	// at is where each of billColumns stands, in a row of so many cells.
	at    []int
	cells int
	// Both are by the kind of row.
	stated, found map[string]total
}

func readDetail(file io.Reader, each func(provider.BillRow) error) (provider.Bill, error) {
	d, lines := detail{Bill: provider.Bill{Edge: 5 * time.Minute}, stated: map[string]total{}, found: map[string]total{}}, newLines(file)
	for number := 1; lines.Scan(); number++ {
		var err error
		switch line := strings.TrimSpace(lines.Text()); {
		case strings.Trim(line, ",\t\" ") == "":
		case strings.HasPrefix(strings.TrimPrefix(line, `"`), "#"):
			d.note(width.Fold.String(strings.TrimPrefix(line, `"`)))
		case d.at == nil && number > 50:
			err = provider.BadBill("not_alipay")
		case d.at == nil:
			d.header(cellsOf(width.Fold.String(line)))
		default:
			if row, ok := d.row(cellsOf(line)); ok {
				err = each(row)
			} else {
				err = provider.BadBill("row", number)
			}
		}
		if err != nil {
			return d.Bill, err
		}
	}
	switch err := lines.Err(); {
	case d.at == nil || d.Until.IsZero() || !d.Since.Before(d.Until):
		return d.Bill, provider.BadBill("not_alipay")
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return d.Bill, provider.BadBill("damaged")
	case len(d.stated) != 2:
		return d.Bill, provider.BadBill("no_footer")
	}
	for _, kind := range []string{"交易", "退款"} {
		if d.stated[kind] != d.found[kind] {
			return d.Bill, provider.BadBill("totals", kind, d.stated[kind].String(), d.found[kind].String())
		}
	}
	return d.Bill, nil
}

// cellsOf reads one line alone, since Alipay is not known to quote, and a stray quote must not swallow the next rows.
func cellsOf(line string) []string {
	if strings.Contains(line, `"`) {
		if cells, err := csv.NewReader(strings.NewReader(line)).Read(); err == nil {
			return cells
		}
	}
	return strings.Split(line, ",")
}

func (d *detail) note(line string) {
	if match := sellerLine.FindStringSubmatch(line); match != nil {
		d.Seller = match[1]
	}
	if match := periodLine.FindStringSubmatch(line); match != nil {
		const layout = "2006年01月02日 15:04:05"
		d.Since, _ = time.ParseInLocation(layout, match[1], beijing)
		d.Until, _ = time.ParseInLocation(layout, match[2], beijing)
	}
	if match := totalLine.FindStringSubmatch(line); match != nil {
		rows, _ := strconv.ParseInt(match[2], 10, 64)
		sum, _ := money.Parse(match[3], currency)
		d.stated[match[1]] = total{rows, sum.Minor}
	}
}

func (d *detail) header(cells []string) {
	place := map[string]int{}
	for i, cell := range cells {
		place[strings.TrimSpace(cell)] = i
	}
	var at []int
	for _, name := range billColumns {
		i, found := place[name]
		if at = append(at, i); !found {
			return
		}
	}
	d.at, d.cells = at, len(cells)
}

var timeLike = regexp.MustCompile(`^\s*\d{4}[-/]\d\d?[-/]\d\d? \d\d?:\d\d(:\d\d)?\s*$`)

func (d *detail) row(cells []string) (row provider.BillRow, ok bool) {
	// A comma in the product's name moves the columns after it, of which the first is a time.
	shift := 0
	for len(cells)-shift > d.cells && !timeLike.MatchString(cells[d.at[colCreated]+shift]) {
		shift++
	}
	cell := func(column int) string {
		i := d.at[column]
		if i >= d.at[colCreated] {
			i += shift
		}
		if i >= len(cells) {
			return ""
		}
		return strings.TrimSpace(cells[i])
	}
	kind := cell(colKind)
	row = provider.BillRow{Refund: kind == "退款", PaymentNo: cell(colPayment), TradeNo: cell(colTrade)}
	amount, negative := strings.CutPrefix(cell(colAmount), "-")
	received, receivedErr := money.Parse(strings.TrimPrefix(cell(colReceived), "-"), currency)
	var err error
	if row.Amount, err = money.Parse(amount, currency); row.Refund {
		row.RefundNo = cmp.Or(cell(colRefund), row.PaymentNo)
	}
	d.found[kind] = total{d.found[kind].rows + 1, d.found[kind].fen + received.Minor}
	numbers := row.PaymentNo + " " + row.TradeNo + " " + row.RefundNo
	return row, err == nil && receivedErr == nil && row.Minor > 0 && row.Minor <= maxFen && negative == row.Refund && (row.Refund || kind == "交易") &&
		row.PaymentNo != "" && row.TradeNo != "" && len(numbers) < 250 && postgres.Storable(numbers) && !strings.Contains(numbers, "E+")
}
