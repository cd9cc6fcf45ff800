// Package importer reads another system's orders from a CSV or XLSX file, for the transition service to load.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/transition"
)

const (
	// maxFile is about ten million orders.
	maxFile = 2 << 30
	// maxProblems is how many are named before the reading stops.
	maxProblems = 50
)

// Options are how to read a file.
type Options struct {
	// Zone is of the times that name none. Encoding is of a CSV file that has no byte order mark.
	Zone     *time.Location
	Encoding string
	// Deliver has Paydesk deliver the unpaid orders once they are paid.
	Deliver, DryRun bool
	Origins         []provider.Origin
	// Progress is told how much of the file is read, from 0 to 1, and Step the name of each later step.
	Progress func(float64)
	Step     func(string)
}

// Problems are what is wrong with a file's rows.
type Problems []transition.Clash

func (p Problems) Error() string {
	var text strings.Builder
	text.WriteString("nothing was imported:")
	for _, problem := range p {
		fmt.Fprintf(&text, "\n  row %d, column %s: %s", problem.Row, problem.Column, problem.Problem)
	}
	if len(p) >= maxProblems {
		text.WriteString("\n  and perhaps more after these")
	}
	return text.String()
}

// Result is what an import did, and what it assumed.
type Result struct {
	transition.ImportResult
	Unused     []string
	NoProvider bool
}

// Run imports all of a file, or nothing.
func Run(ctx context.Context, db *postgres.DB, transitions *transition.Service, path string, o Options) (Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = file.Close() }()
	r := &reader{Options: o, ctx: ctx, db: db, now: db.Now(), products: map[string]order.Product{}}
	result, err := transitions.Import(ctx, transition.ImportJob{
		DryRun: o.DryRun, Step: o.Step, About: fmt.Sprintf("%s deliver=%t", postgres.Excerpt(filepath.Base(path), 200), o.Deliver),
		Read: func(add func(*transition.Imported) error) error { return r.read(file, add) },
	})
	for i, clash := range result.Clashes {
		result.Clashes[i].Column = r.layout.title(column(slices.Index(columnNames[:], clash.Column)))
	}
	if err == nil && result.Clashes != nil {
		err = Problems(result.Clashes)
	}
	return Result{ImportResult: result, Unused: r.layout.unused(), NoProvider: r.layout.at[providerName] == 0}, err
}

type reader struct {
	Options
	ctx      context.Context
	db       *postgres.DB
	now      time.Time
	layout   layout
	sheet    sheet
	products map[string]order.Product
	rounding [columnCount]rounding
	problems Problems
}

func (r *reader) read(file *os.File, add func(*transition.Imported) error) (err error) {
	if r.sheet, r.layout, err = open(file, r.Options); err != nil {
		return err
	}
	defer r.sheet.close()
	empty := true
	for len(r.problems) < maxProblems {
		cells, number, err := r.sheet.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		row := row{reader: r, number: number}
		if !row.fill(cells) {
			continue
		}
		empty = false
		imported, err := row.order()
		if err == nil && r.problems == nil {
			err = add(imported)
		}
		if err != nil {
			return err
		}
	}
	for c, seen := range r.rounding {
		if seen.likely() {
			r.problems = append(r.problems, transition.Clash{Row: seen.firstRow, Column: r.layout.title(column(c)), Problem: "most long numbers in this column end in zeros after 15 digits, so " + rounded})
		}
	}
	if slices.SortStableFunc(r.problems, func(a, b transition.Clash) int { return cmp.Compare(a.Row, b.Row) }); r.problems != nil {
		return r.problems
	}
	if empty {
		return errors.New("the file has a header and no orders; if it is a Macintosh CSV, save it as an ordinary one")
	}
	return nil
}
