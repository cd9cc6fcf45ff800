package staff

import (
	"fmt"

	"paydesk/internal/action"
	"paydesk/internal/authz"
	"paydesk/internal/casework"
	"paydesk/internal/handlers/web"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/timeline"
)

type casesView struct {
	*visit
	casework.Board
	Filter casework.Filter
	Shows  []string
}

func (c *Console) cases(v *visit) (err error) {
	get := web.Filters(v.r)
	view := casesView{visit: v, Filter: casework.Filter{Kind: order.CaseKind(get("kind")), Show: get("show")}, Shows: casework.Shows}
	if view.Board, err = c.desk().Board(v.ctx(), v.Me.Actor, view.Filter, v.cursor()); err != nil {
		return err
	}
	return v.render("cases", view)
}

type caseView struct {
	*visit
	casework.File
	// Order and Verdict are zero for money that has no order.
	Order    *order.Order
	Verdict  timeline.Verdict
	Timeline []timeline.Entry
	Runbook  string
	Exits    []Link
	// Workable is set while the case is open and the reader may work on it.
	Workable, MayEditRunbook bool
}

func (c *Console) desk() casework.Desk { return casework.Desk{DB: c.DB} }

func (c *Console) oneCase(v *visit) error {
	file, err := c.desk().Read(v.ctx(), v.Me.Actor, v.id())
	if err != nil {
		return err
	}
	view := caseView{
		visit: v, File: file, Timeline: timeline.Describe(v.L, nil, file.Events), Runbook: file.Runbooks.For(v.L.Language, file.Case.Kind),
		Workable: file.Case.Resolution == "" && v.Me.Can(authz.Repair), MayEditRunbook: v.Me.Can(authz.EditRunbooks),
	}
	if view.Order, view.Verdict, err = c.verdictOn(v, file.OrderNo); err != nil {
		return err
	}
	if view.Order != nil && view.Workable && view.Verdict.Rule != "refund_by_hand" {
		for _, name := range action.Exits(v.Me.Actor, view.Order, file.Case.Kind) {
			view.Exits = append(view.Exits, Link{Path: "/orders/" + file.OrderNo + "/actions/" + name, Label: v.L.T("action." + name)})
		}
	}
	for _, offer := range action.CaseOffers(v.Me.Actor, file.Case) {
		if offer.Blocked == "" {
			view.Exits = append(view.Exits, Link{Path: fmt.Sprintf("/cases/%d/actions/%s", file.Case.ID, offer.Name), Label: v.L.T("action." + offer.Name)})
		}
	}
	return v.render("case", view)
}

// onCase handles a form of the case page.
func (c *Console) onCase(work func(v *visit, id int64) error) handler {
	return func(v *visit) error {
		return v.finish(work(v, v.id()), fmt.Sprintf("/cases/%d", v.id()), c.oneCase)
	}
}

func (c *Console) takeCase(v *visit, id int64) error {
	return c.desk().Take(v.ctx(), v.Me.Actor, id, v.Typed("seen"))
}

func (c *Console) handOverCase(v *visit, id int64) error {
	return c.desk().HandOver(v.ctx(), v.Me.Actor, id, v.Typed("owner"))
}

func (c *Console) noteOnCase(v *visit, id int64) error {
	return c.desk().AddNote(v.ctx(), v.Me.Actor, casework.Target{CaseID: id}, v.r.PostFormValue("note"))
}

func (c *Console) closeCase(v *visit, id int64) error {
	return c.desk().Close(v.ctx(), v.Me.Actor, id, v.r.PostFormValue("note"))
}

type runbookView struct {
	*visit
	Kind  order.CaseKind
	Texts []runbookText
}

type runbookText struct{ Language, Name, Body string }

func (c *Console) runbook(v *visit) error {
	view := runbookView{visit: v, Kind: order.CaseKind(web.Path(v.r, "kind"))}
	current, err := c.desk().Runbooks(v.ctx(), v.Me.Actor, view.Kind)
	if err != nil {
		return err
	}
	for _, l := range i18n.Languages {
		text := runbookText{Language: l.Tag, Name: l.T("meta.name"), Body: current.For(l, view.Kind)}
		if v.Problem != nil {
			text.Body = v.Typed(l.Tag)
		}
		view.Texts = append(view.Texts, text)
	}
	return v.render("runbook", view)
}

func (c *Console) saveRunbook(v *visit) error {
	kind := web.Path(v.r, "kind")
	err := c.desk().SetRunbooks(v.ctx(), v.Me.Actor, order.CaseKind(kind), v.r.PostFormValue)
	return v.finish(err, "/runbooks/"+kind+"?saved", c.runbook)
}
