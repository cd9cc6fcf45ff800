package export

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"paydesk/internal/money"
)

// rowsPerSheet is under the 1,048,576 that a sheet can hold. Further rows go on to further sheets.
var rowsPerSheet = 1_000_000

const (
	controlSheet = "Control"
	textFormat   = "@"
	countFormat  = "#,##0"
)

// total is a control total: of a column in a group of rows, in one currency if it is money.
type total struct {
	group    string
	column   int
	currency string
}

type workbook struct {
	Table
	file         *excelize.File
	sheet        *excelize.StreamWriter
	rows, sheets int
	styles       map[string]int
	totals       map[total]int64
	values       []any
}

// writeXLSX keeps the rows in temporary files, and writes the workbook once they are all in.
func (t Table) writeXLSX(ctx context.Context, out io.Writer) error {
	w := &workbook{Table: t, file: excelize.NewFile(), styles: map[string]int{}, totals: map[total]int64{}, values: make([]any, len(t.Columns))}
	defer func() { _ = w.file.Close() }()
	err := w.nextSheet()
	if err == nil {
		err = t.Each(ctx, w.add)
	}
	if err == nil {
		err = cmp.Or(w.sheet.Flush(), w.control())
	}
	if err != nil {
		return err
	}
	return w.file.Write(out)
}

func (w *workbook) nextSheet() (err error) {
	name := "Rows"
	if w.sheets++; w.sheets == 1 {
		err = w.file.SetSheetName("Sheet1", name)
	} else {
		name += " " + strconv.Itoa(w.sheets)
		_, err = w.file.NewSheet(name)
		err = cmp.Or(err, w.sheet.Flush())
	}
	if err == nil {
		w.sheet, err = w.file.NewStreamWriter(name)
	}
	if err != nil {
		return err
	}
	bold, err := w.file.NewStyle(&excelize.Style{Font: &excelize.Font{Bold: true}})
	header := make([]any, len(w.Columns))
	for i, c := range slices.Backward(w.Columns) {
		width := 22.0
		if c.Kind == Serial || c.Kind == Count || c.Kind == Money {
			width = 13
		}
		header[i], err = excelize.Cell{StyleID: bold, Value: c.Name}, cmp.Or(err, w.sheet.SetColWidth(i+1, i+1, width))
	}
	return cmp.Or(err, w.sheet.SetPanes(&excelize.Panes{Freeze: true, YSplit: 1, TopLeftCell: "A2", ActivePane: "bottomLeft"}), w.sheet.SetRow("A1", header))
}

func (w *workbook) add(row []Cell) error {
	if w.rows > 0 && w.rows%rowsPerSheet == 0 {
		if err := w.nextSheet(); err != nil {
			return err
		}
	}
	var group string
	for i, c := range w.Columns {
		if slices.Contains(w.TotalsBy, c.Name) {
			group += row[i].Text + " "
		}
	}
	for i, c := range w.Columns {
		switch cell := row[i]; {
		case cell == Cell{}:
			w.values[i] = nil
		case c.Kind == Text || c.Kind == Zone:
			w.values[i] = w.cell(textFormat, cell.Text)
		case c.Kind == Time:
			w.values[i] = w.cell("yyyy-mm-dd hh:mm:ss", time.Unix(cell.N, 0).In(w.Zone))
		case c.Kind == Money:
			amount := w.Amount(row, i)
			w.values[i] = w.money(amount)
			w.totals[total{group, i, amount.Currency}] += cell.N
		case c.Kind == Count:
			w.values[i] = w.cell(countFormat, cell.N)
			w.totals[total{group, i, ""}] += cell.N
		default:
			w.values[i] = cell.N
		}
	}
	w.rows++
	return w.sheet.SetRow("A"+strconv.Itoa((w.rows-1)%rowsPerSheet+2), w.values)
}

func (w *workbook) cell(format string, value any) excelize.Cell {
	if _, known := w.styles[format]; !known {
		w.styles[format], _ = w.file.NewStyle(&excelize.Style{CustomNumFmt: &format}) // The formats are our own.
	}
	return excelize.Cell{StyleID: w.styles[format], Value: value}
}

// money is a number, with its currency's decimals. A sheet keeps 15 digits, and the dearest product has 13.
func (w *workbook) money(amount money.Amount) excelize.Cell {
	value, _ := strconv.ParseFloat(amount.Decimal(), 64)
	return w.cell(countFormat+strings.TrimPrefix(money.Amount{Currency: amount.Currency}.Decimal(), "0"), value)
}

// control adds what was exported, and totals that the rows must add up to. They are values, so editing a row does not move them.
func (w *workbook) control() error {
	if _, err := w.file.NewSheet(controlSheet); err != nil {
		return err
	}
	sheet, err := w.file.NewStreamWriter(controlSheet)
	if err != nil {
		return err
	}
	lines := [][]any{{"Time zone 时区", w.Zone.String()}}
	for pair := range slices.Chunk(w.About, 2) {
		lines = append(lines, []any{pair[0], w.cell(textFormat, pair[1])})
	}
	lines = append(lines, nil, []any{"Rows 行数", w.cell(countFormat, w.rows)})
	for _, key := range slices.SortedFunc(maps.Keys(w.totals), func(a, b total) int {
		return cmp.Or(strings.Compare(a.group, b.group), a.column-b.column, strings.Compare(a.currency, b.currency))
	}) {
		sum := w.cell(countFormat, w.totals[key])
		if key.currency != "" {
			sum = w.money(money.Amount{Minor: w.totals[key], Currency: key.currency})
		}
		lines = append(lines, []any{strings.TrimSpace(fmt.Sprint("Total 合计 ", key.group, w.Columns[key.column].Name, " ", key.currency)), sum})
	}
	err = sheet.SetColWidth(1, 2, 44)
	for i, line := range lines {
		err = cmp.Or(err, sheet.SetRow("A"+strconv.Itoa(i+1), line))
	}
	return cmp.Or(err, sheet.Flush())
}
