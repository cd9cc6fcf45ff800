package export

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"paydesk/internal/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestRowsGoOnToFurtherSheets(t *testing.T) {
	rowsPerSheet = 2
	db := pgtest.Open(t, pgtest.Empty(t))
	table := Table{Columns: []Column{{Name: "n", Kind: Count}}, Query: db.NewSelect().TableExpr("generate_series(1, 5) n"), Zone: time.UTC}
	var file bytes.Buffer
	if err := table.Write(t.Context(), XLSX, &file); err != nil {
		t.Fatal(err)
	}
	book, err := excelize.OpenReader(&file)
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, sheet := range book.GetSheetList() {
		rows, err := book.GetRows(sheet)
		if err != nil {
			t.Fatal(err)
		}
		got += fmt.Sprintln(sheet, rows)
	}
	const want = "Rows [[n] [1] [2]]\nRows 2 [[n] [3] [4]]\nRows 3 [[n] [5]]\nControl [[Time zone 时区 UTC] [] [Rows 行数 5] [Total 合计 n 15]]\n"
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
