// Package export streams the result of one query as CSV, XLSX or JSONL. One query is one snapshot.
package export

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
)

// Kind is how a column is written.
type Kind int

// The kinds of column. A number or time of 0 is an empty cell.
const (
	Text Kind = iota
	// Serial is a number that names something, and Count one that adds up.
	Serial
	Count
	// Money is in minor units of the table's column "currency".
	Money
	Time
	// Zone has no SQL: it names the zone of the row's times.
	Zone
)

// Column is one column of a table. Its SQL defaults to its name, and must not be null.
type Column struct {
	Name string
	Kind Kind
	SQL  string
}

// Texts are columns of text, each read from the column of its name.
func Texts(names ...string) (columns []Column) {
	for _, name := range names {
		columns = append(columns, Column{Name: name})
	}
	return columns
}

// Describe puts a filter on one line. It is empty for one that selects everything.
func Describe(filter any) string { return strings.TrimPrefix(postgres.JSON(filter), "{}") }

// About says who exported what, and when.
func About(by string, at time.Time, filter any) []string {
	return []string{"Exported by 导出人", by, "Exported at 导出时间", at.Format(time.RFC3339), "Filter 筛选条件", Describe(filter)}
}

// Table is a query with the columns to read from it.
type Table struct {
	Columns []Column
	Query   *bun.SelectQuery
	Zone    *time.Location
	// About is pairs of label and text, for a workbook's control sheet.
	About []string
	// TotalsBy names text columns. A workbook has control totals for each of their combinations, and not for the whole.
	TotalsBy []string
}

// Cell is one value. Text is set for text, and N for the rest; a time is in Unix seconds.
type Cell struct {
	Text string
	N    int64
}

// Each runs the query. The cells are reused for the next row.
func (t Table) Each(ctx context.Context, do func([]Cell) error) error {
	cells := make([]Cell, len(t.Columns))
	var into []any
	for i, c := range t.Columns {
		switch source := bun.Safe(cmp.Or(c.SQL, c.Name)); c.Kind {
		case Zone:
			cells[i].Text = t.Zone.String()
		case Text:
			into, t.Query = append(into, &cells[i].Text), t.Query.ColumnExpr("?", source)
		case Time:
			into, t.Query = append(into, &cells[i].N), t.Query.ColumnExpr("coalesce(floor(date_part('epoch', ?))::bigint, 0)", source)
		default:
			into, t.Query = append(into, &cells[i].N), t.Query.ColumnExpr("(?)::bigint", source)
		}
	}
	rows, err := t.Query.Rows(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := do(cells); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Amount is the money in a row's cell.
func (t Table) Amount(row []Cell, i int) money.Amount {
	return money.Amount{Minor: row[i].N, Currency: row[slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == "currency" })].Text}
}

// text is a cell as CSV has it.
func (t Table) text(row []Cell, i int) string {
	switch kind := t.Columns[i].Kind; {
	case kind == Text || kind == Zone:
		return row[i].Text
	case row[i].N == 0:
		return ""
	case kind == Money:
		return t.Amount(row, i).Decimal()
	case kind == Time:
		return time.Unix(row[i].N, 0).In(t.Zone).Format(time.RFC3339)
	}
	return strconv.FormatInt(row[i].N, 10)
}

// Format is a kind of file, by its extension.
type Format string

// The formats.
const (
	CSV   Format = "csv"
	XLSX  Format = "xlsx"
	JSONL Format = "jsonl"
)

// MediaTypes has each format's.
var MediaTypes = map[Format]string{
	CSV: "text/csv; charset=utf-8", XLSX: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", JSONL: "application/jsonl",
}

// Check gives an Invalid fault for an unknown format.
func (f Format) Check() error {
	if MediaTypes[f] == "" {
		return fault.Field("format", "one_of", "csv, xlsx, jsonl")
	}
	return nil
}

// Write writes nothing before the first rows are in hand. After an error, what it wrote is incomplete.
func (t Table) Write(ctx context.Context, format Format, out io.Writer) error {
	write := map[Format]func(context.Context, io.Writer) error{CSV: t.writeCSV, XLSX: t.writeXLSX, JSONL: t.writeJSONL}[format]
	if err := write(ctx, out); err != nil {
		return fmt.Errorf("export: %w", err)
	}
	return nil
}
