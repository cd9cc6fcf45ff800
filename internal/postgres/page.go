package postgres

import (
	"fmt"
	"time"
)

// Cursor marks the last row of a page in a list that runs newest first. The zero value is the start.
type Cursor struct {
	At time.Time
	ID int64
}

// ParseCursor reads what String wrote. Anything else is the start of the list.
func ParseCursor(text string) Cursor {
	var micros, id int64
	if _, err := fmt.Sscanf(text, "%d-%d", &micros, &id); err != nil || micros < 0 || time.UnixMicro(micros).Year() > 9000 {
		return Cursor{}
	}
	return Cursor{At: time.UnixMicro(micros), ID: id}
}

func (c Cursor) String() string {
	if c.ID == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", c.At.UnixMicro(), c.ID)
}

// PageSize is the length of every list page. A query asks for one row more, to learn whether another follows.
const PageSize = 50

// Page is a run of rows, and where the next run starts.
type Page[Row any] struct {
	Rows []Row
	// Next is empty on the last page.
	Next string
}

// NewPage cuts the result of a query for PageSize+1 rows.
func NewPage[Row any](rows []Row, cursor func(Row) Cursor) Page[Row] {
	if len(rows) <= PageSize {
		return Page[Row]{Rows: rows}
	}
	return Page[Row]{Rows: rows[:PageSize], Next: cursor(rows[PageSize-1]).String()}
}
