package staff

import (
	"io"
	"net/url"
	"time"

	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/report"
)

type reportView struct {
	auditPage
	report.Query
	Header []reportCell
	Rows   [][]reportCell
	More   bool
}

type reportCell struct {
	Text, Link string
	Numeric    bool
}

// reportQuery covers the last 90 days until a period is chosen.
func (v *visit) reportQuery() report.Query {
	get := web.Filters(v.r)
	q := report.Query{Name: web.Path(v.r, "report"), From: get("from"), To: get("to")}
	if !v.Has("from") && !v.Has("to") {
		q.From = v.L.Now.In(v.L.Zone).AddDate(0, 0, -89).Format(time.DateOnly)
	}
	return q
}

func (c *Console) report(v *visit) error {
	view := reportView{auditPage: auditPage{v}, Query: v.reportQuery()}
	page, err := report.Read(v.ctx(), c.DB, v.Me.Actor, view.Query, v.L.Zone)
	if err := v.show(err, fault.Invalid); err != nil {
		return err
	}
	view.More, view.Rows = page.More, make([][]reportCell, len(page.Rows))
	for i, column := range page.Columns {
		if column.Kind == export.Zone || column.Name == "currency" || column.Name == "message" {
			continue
		}
		view.Header = append(view.Header, reportCell{Text: v.L.T("column." + column.Name), Numeric: column.Kind != export.Text})
		for n, row := range page.Rows {
			view.Rows[n] = append(view.Rows[n], view.cell(page.Table, row, i))
		}
	}
	return v.render("audit-report", view)
}

func (r reportView) cell(table export.Table, row []export.Cell, i int) reportCell {
	column, value := table.Columns[i], row[i]
	cell := reportCell{Text: value.Text, Numeric: column.Kind != export.Text}
	switch word := column.Name + "." + value.Text; {
	case value == export.Cell{}:
	case column.Kind == export.Money:
		cell.Text = table.Amount(row, i).String()
	case column.Kind == export.Time:
		cell.Text = r.L.Time(time.Unix(value.N, 0))
	case cell.Numeric:
		cell.Text = r.L.Number(value.N)
	case column.Name == "user_id":
		cell.Link = userURL(value.Text)
	case column.Name == "person" || column.Name == "requester" || column.Name == "approver":
		cell.Text, cell.Link = r.Who(value.Text), "/audit?"+url.Values{"person": {value.Text}, "from": {r.From}, "to": {r.To}}.Encode()
	case column.Name == "given_by":
		cell.Text = r.Who(value.Text)
	case column.Name == "why" && r.L.Has(row[i+1].Text):
		cell.Text = r.L.T(row[i+1].Text)
	case r.L.Has(word):
		cell.Text = r.L.T(word)
	}
	return cell
}

func (c *Console) exportReport(v *visit) error {
	q := v.reportQuery()
	return v.export(q.Name, func(format export.Format, out io.Writer) error {
		return report.Export(v.ctx(), c.DB, v.Me.Actor, q, v.L.Zone, format, out)
	})
}
