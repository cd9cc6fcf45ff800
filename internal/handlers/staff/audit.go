package staff

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"paydesk/internal/action"
	"paydesk/internal/audit"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
)

type auditView struct {
	*visit
	Filter   audit.Filter
	Actions  []string
	Outcomes []audit.Outcome
	postgres.Page[audit.Entry]
}

// Act names an entry's action, with its size.
func (a auditView) Act(e audit.Entry) string {
	return a.L.Act(order.Detail{Action: e.Action, Credits: e.Credits, Days: e.Days, Money: e.Money()})
}

// ExportLink exports what the page's filter selects.
func (a auditView) ExportLink() string {
	return strings.Replace(a.Here(), "/audit", "/audit/export", 1)
}

func (v *visit) auditFilter() audit.Filter {
	get := web.Filters(v.r)
	return audit.Filter{
		From: get("from"), To: get("to"), Person: get("person"), Action: get("action"), OrderNo: search.Clean(get("order")), Outcome: get("outcome"),
	}
}

func (c *Console) audit(v *visit) (err error) {
	view := auditView{visit: v, Filter: v.auditFilter(), Actions: append(action.Names(), audit.Actions...), Outcomes: audit.Outcomes}
	view.Page, err = audit.List(v.ctx(), c.DB, v.Me.Actor, view.Filter, v.L.Zone, v.cursor())
	if err := v.show(err, fault.Invalid); err != nil {
		return err
	}
	return v.render("audit", view)
}

func (c *Console) exportAudit(v *visit) error {
	file := &download{w: v.w, name: "paydesk-audit-" + v.L.Now.In(v.L.Zone).Format("20060102-150405") + ".csv"}
	err := audit.ExportCSV(v.ctx(), c.DB, v.Me.Actor, v.auditFilter(), v.L.Zone, file)
	if err != nil && file.begun {
		// Breaking the connection is the only way left to tell the browser that the file is not whole.
		slog.ErrorContext(v.ctx(), "export broke off", "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}

// download sends its headers with the first bytes, so that an earlier error can still be a page.
type download struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		d.w.Header().Set("Content-Disposition", `attachment; filename="`+d.name+`"`)
		d.begun = true
	}
	// A long file may take its time, as long as it keeps moving.
	if err := http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
		return 0, err
	}
	return d.w.Write(p)
}
