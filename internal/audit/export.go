package audit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"paydesk/internal/audit/proof"
	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

var columns = slices.Concat([]export.Column{
	{Name: "seq", Kind: export.Serial}, {Name: "time", Kind: export.Time, SQL: "at"}, {Name: "time_zone", Kind: export.Zone},
	{Name: "request_id", Kind: export.Serial}, {Name: "case_id", Kind: export.Serial},
	{Name: "credits", Kind: export.Count}, {Name: "days", Kind: export.Count}, {Name: "amount", Kind: export.Money},
}, export.Texts(
	"currency", "actor", "role", "address", "action", "outcome", "order_no", "user_id", "requester", "approver",
	"reason", "ticket", "before", "after", "detail", "target", "requester_role", "approver_role", "rule",
))

// Export seals what is committed, and streams the entries that match, in the log's order. It is itself logged.
func (s *Sealer) Export(ctx context.Context, by authz.Actor, f Filter, zone *time.Location, format export.Format, out io.Writer) error {
	entry := exportEntry(ExportAudit, format, f)
	if err := Require(ctx, s.db, by, authz.ExportAudit, entry); err != nil {
		return err
	}
	days, err := period.Parse(f.From, f.To, zone)
	if err := cmp.Or(format.Check(), err); err != nil {
		return err
	}
	head, err := s.handOut(ctx, by, entry, format == export.JSONL)
	if err != nil {
		return err
	}
	run, err := s.run(ctx, days, head.N)
	if err != nil {
		return err
	}
	matching := f.restrict(s.db.Long.NewSelect()).Where("seq > ? AND seq <= ?", run.Lo, run.Hi).Order("seq")
	if format != export.JSONL {
		about := append(export.About(by.Email, s.db.Now().In(zone), f), "Checkpoint 检查点", head.Checkpoint)
		// Each step of a request carries its value, so a total of all rows would count it several times.
		return export.Table{Columns: columns, Query: matching, Zone: zone, About: about, TotalsBy: []string{"action", "outcome"}}.Write(ctx, format, out)
	}
	header := proof.Header{
		Checkpoint: head.Checkpoint, From: days.Start, Before: days.End, TimeZone: zone.String(),
		ExportedAt: s.db.Now().In(zone).Truncate(time.Second), ExportedBy: by.Email,
	}
	if f.From, f.To = "", ""; f != (Filter{}) {
		header.Filter = export.Describe(f)
	}
	if err := s.prove(ctx, head, header, run, matching, out); err != nil {
		return fmt.Errorf("export: %w", err)
	}
	return nil
}

// ExportTable streams any other table, if by may, and logs that with its filter.
func ExportTable(ctx context.Context, db *postgres.DB, by authz.Actor, needed authz.Permission, action string, filter any,
	format export.Format, out io.Writer, build func() (export.Table, error),
) error {
	entry := exportEntry(action, format, filter)
	if err := Require(ctx, db, by, needed, entry); err != nil {
		return err
	}
	table, err := build()
	if err := cmp.Or(err, format.Check()); err != nil {
		return err
	}
	if err := Log(ctx, db, by, entry); err != nil {
		return err
	}
	table.About = export.About(by.Email, db.Now().In(table.Zone), filter)
	return table.Write(ctx, format, out)
}

func exportEntry(action string, format export.Format, filter any) Entry {
	return Entry{Action: action, Detail: strings.TrimSpace(postgres.Excerpt(string(format), 20) + " " + export.Describe(filter))}
}

// run finds the entries of a period. Their filed times never fall, so they are one run of numbers.
func (s *Sealer) run(ctx context.Context, days period.Period, size int64) (run proof.Span, err error) {
	countBefore := func(t time.Time) int64 {
		return int64(sort.Search(int(size), func(i int) bool {
			var reached bool
			err = cmp.Or(err, s.db.Read(ctx, &reached, "SELECT to_json(coalesce((SELECT filed_at >= ? FROM audit WHERE seq > ? ORDER BY seq LIMIT 1), true))", t, i))
			return reached
		}))
	}
	if run.Hi = size; !days.Start.IsZero() {
		run.Lo = countBefore(days.Start)
	}
	if !days.End.IsZero() {
		run.Hi = countBefore(days.End)
	}
	return run, err
}
