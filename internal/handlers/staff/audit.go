package staff

import (
	"fmt"
	"html/template"
	"io"
	"net/url"
	"time"

	"paydesk/internal/action"
	"paydesk/internal/audit"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/report"
	"paydesk/internal/search"
)

// auditPage is what the auditor's pages share.
type auditPage struct{ *visit }

// Tabs keep the period from one page to the next.
func (a auditPage) Tabs() []Link {
	pairs := []string{"/audit", "audit.log"}
	for _, name := range report.Names() {
		pairs = append(pairs, "/audit/reports/"+name, "report."+name)
	}
	links, get := a.tabs(append(pairs, "/audit/proof", "proof.title")...), a.r.URL.Query().Get
	for i := range links {
		if get("from")+get("to") != "" {
			links[i].Path += "?" + url.Values{"from": {get("from")}, "to": {get("to")}}.Encode()
		}
	}
	return links
}

func (a auditPage) Exports() []Link { return a.exports(a.r.URL.Path + "/export") }

// Act names an entry's action, with its size.
func (a auditPage) Act(e audit.Entry) string {
	return a.L.Act(order.Detail{Action: e.Action, Credits: e.Credits, Days: e.Days, Money: e.Money()})
}

// Says is an entry's detail, in the reader's language if it is a message of ours.
func (a auditPage) Says(e audit.Entry) string {
	if a.L.Has(e.Message) {
		return a.L.T(e.Message)
	}
	return e.Detail
}

// Quarters are this page for the last quarter and for this one.
func (a auditPage) Quarters() (links []Link) {
	now, query := a.L.Now.In(a.L.Zone), a.filters()
	for _, back := range []time.Month{3, 0} {
		first := time.Date(now.Year(), now.Month()-(now.Month()-1)%3-back, 1, 0, 0, 0, 0, a.L.Zone)
		query.Set("from", a.L.Day(first))
		query.Set("to", a.L.Day(first.AddDate(0, 3, -1)))
		links = append(links, Link{Path: "?" + query.Encode(), Label: fmt.Sprintf("%d Q%d", first.Year(), (first.Month()+2)/3)})
	}
	return links
}

type auditView struct {
	auditPage
	Filter   audit.Filter
	Actions  []string
	Outcomes []audit.Outcome
	postgres.Page[audit.Entry]
}

func (v *visit) auditFilter() audit.Filter {
	get := web.Filters(v.r)
	return audit.Filter{
		From: get("from"), To: get("to"), Person: get("person"), Action: get("action"), OrderNo: search.Clean(get("order")), Outcome: get("outcome"),
	}
}

func (c *Console) audit(v *visit) (err error) {
	view := auditView{auditPage: auditPage{v}, Filter: v.auditFilter(), Actions: append(action.Names(), audit.Actions...), Outcomes: audit.Outcomes}
	view.Page, err = audit.List(v.ctx(), c.DB, v.Me.Actor, view.Filter, v.L.Zone, v.cursor())
	if err := v.show(err, fault.Invalid); err != nil {
		return err
	}
	return v.render("audit", view)
}

func (c *Console) exportAudit(v *visit) error {
	return v.export("audit", func(format export.Format, out io.Writer) error {
		return c.Sealer.Export(v.ctx(), v.Me.Actor, v.auditFilter(), v.L.Zone, format, out)
	})
}

type entryView struct {
	auditPage
	audit.Story
	// Request is nil for an entry that belongs to none.
	Request *action.Request
}

// Changed is the entry that has the story's before and after.
func (e entryView) Changed() audit.Entry {
	switch {
	case e.Request == nil:
		return e.Entry
	case e.Ended.After != "":
		return e.Ended
	}
	return e.Asked
}

func (e entryView) InWords(state string) []string {
	return action.InWords(e.L, e.Changed().Action, state)
}

func (c *Console) auditEntry(v *visit) (err error) {
	view := entryView{auditPage: auditPage{v}}
	if view.Story, err = audit.Tell(v.ctx(), c.DB, v.Me.Actor, v.id()); err == nil && view.Asked.ID != 0 {
		view.Request, err = c.Actions.Get(v.ctx(), v.Me.Actor, view.RequestID)
	}
	if err != nil {
		return err
	}
	return v.render("audit-entry", view)
}

type proofView struct {
	auditPage
	audit.Standing
}

func (p proofView) KeyFile() template.URL {
	return template.URL("data:text/plain," + url.PathEscape(p.PublicKey+"\n"))
}

func (c *Console) proof(v *visit) error {
	standing, err := c.Sealer.Standing(v.ctx(), v.Me.Actor)
	if err := v.show(err, fault.Unavailable); err != nil {
		return err
	}
	return v.render("audit-proof", proofView{auditPage{v}, standing})
}

func (c *Console) checkpoint(v *visit) error {
	return v.download("checkpoint", "txt", "text/plain; charset=utf-8", func(out io.Writer) error {
		checkpoint, err := c.Sealer.Checkpoint(v.ctx(), v.Me.Actor)
		if err == nil {
			_, err = io.WriteString(out, checkpoint)
		}
		return err
	})
}

// Who names an actor, who may be no person.
func (v *visit) Who(actor string) string {
	if v.L.Has("actor." + actor) {
		return v.L.T("actor." + actor)
	}
	return actor
}
