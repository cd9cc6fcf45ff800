// Package report answers an auditor's standing questions. All but the dormant accounts come from the audit log,
// so each figure can be worked out again from a verified export.
package report

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

// Names lists the reports.
func Names() (names []string) {
	for _, d := range definitions {
		names = append(names, d.name)
	}
	return names
}

// Query asks for a report over a run of days, as typed. An empty day leaves that side open.
type Query struct {
	Name string `json:"report"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

func (q Query) table(db *bun.DB, now time.Time) (export.Table, error) {
	i := slices.IndexFunc(definitions, func(d definition) bool { return d.name == q.Name })
	if i < 0 {
		return export.Table{}, fault.New(fault.NotFound, "no_page")
	}
	days, err := period.Parse(q.From, q.To, now.Location())
	rows := bun.SafeQuery(definitions[i].query, cmp.Or(days.Start, time.Unix(0, 0)), cmp.Or(days.End, now.AddDate(100, 0, 0)), now)
	return export.Table{Columns: definitions[i].columns, Query: db.NewSelect().TableExpr("(?) report", rows), Zone: now.Location(), TotalsBy: []string{"part", "kind"}}, err
}

// PageRows is the most rows that a page shows. An export has them all.
const PageRows = 200

// Page is the start of a report.
type Page struct {
	export.Table
	Rows [][]export.Cell
	// More is set if the report goes on.
	More bool
}

// Read gives a report's first rows.
func Read(ctx context.Context, db *postgres.DB, by authz.Actor, q Query, zone *time.Location) (page Page, err error) {
	if err := audit.Require(ctx, db, by, authz.ReadAudit, audit.Entry{Action: audit.ViewAudit}); err != nil {
		return page, err
	}
	if page.Table, err = q.table(db.DB, db.Now().In(zone)); err != nil {
		return page, err
	}
	page.Query.Limit(PageRows + 1)
	err = page.Each(ctx, func(row []export.Cell) error {
		if page.More = len(page.Rows) == PageRows; !page.More {
			page.Rows = append(page.Rows, slices.Clone(row))
		}
		return nil
	})
	return page, err
}

// Export streams a whole report. It is itself logged.
func Export(ctx context.Context, db *postgres.DB, by authz.Actor, q Query, zone *time.Location, format export.Format, out io.Writer) error {
	return audit.ExportTable(ctx, db, by, authz.ExportAudit, audit.ExportReport, q, format, out, func() (export.Table, error) {
		return q.table(db.Long, db.Now().In(zone))
	})
}
