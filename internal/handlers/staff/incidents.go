package staff

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"paydesk/internal/action"
	"paydesk/internal/handlers/web"
	"paydesk/internal/incident"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

type incidentsPage struct{ *visit }

func (i incidentsPage) Tabs() []Link {
	if !i.MayReadHealth() {
		return nil
	}
	return i.tabs("/incidents", "nav.incidents", "/incidents/runs", "run.runs")
}

// Standing is whether an incident still lasts.
func (v *visit) Standing(i incident.Incident) string {
	if i.EndsAt.IsZero() || i.EndsAt.After(v.L.Now) {
		return "ongoing"
	}
	return "over"
}

type incidentsView struct {
	incidentsPage
	postgres.Page[incident.Incident]
}

func (c *Console) incidents(v *visit) error {
	page, err := incident.List(v.ctx(), c.DB, v.Me.Actor, v.cursor())
	if err != nil {
		return err
	}
	return v.render("incidents", incidentsView{incidentsPage{v}, page})
}

type incidentView struct {
	*visit
	incident.Incident
	Affected []incident.Affected
	postgres.Page[action.Run]
}

func (c *Console) incident(v *visit) (err error) {
	view := incidentView{visit: v}
	if view.Incident, view.Affected, err = incident.Get(v.ctx(), c.DB, v.Me.Actor, v.id()); err == nil && v.MayReadHealth() {
		view.Page, err = c.Actions.Runs(v.ctx(), v.Me.Actor, v.id(), v.cursor())
	}
	if err != nil {
		return err
	}
	return v.render("incident", view)
}

type incidentFormView struct {
	*visit
	incident.Form
	ID        int64
	Providers []string
}

func (v *visit) typedIncident() incident.Form {
	return incident.Form{
		Title: v.Typed("title"), Provider: v.Typed("provider"), StartsAt: v.Typed("starts_at"), EndsAt: v.Typed("ends_at"),
		ReplyEN: v.Typed("reply_en"), ReplyZH: v.Typed("reply_zh"), PausedUntil: v.Typed("paused_until"), Budget: v.Typed("budget"),
	}
}

func (c *Console) incidentForm(v *visit) error {
	view := incidentFormView{visit: v, ID: v.id(), Providers: c.Bills.Providers()}
	shown, err := incident.ToEdit(v.ctx(), c.DB, v.Me.Actor, view.ID)
	if err != nil {
		return err
	}
	field := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.In(v.L.Zone).Format(period.MomentLayout)
	}
	view.Form = incident.Form{
		Title: shown.Title, Provider: cmp.Or(shown.Provider, web.Filters(v.r)("provider")), StartsAt: field(shown.StartsAt), EndsAt: field(shown.EndsAt),
		ReplyEN: shown.ReplyEN, ReplyZH: shown.ReplyZH, PausedUntil: field(shown.PausedUntil), Budget: fmt.Sprint(shown.Budget),
	}
	if v.r.Method == http.MethodPost {
		view.Form = v.typedIncident()
	}
	return v.render("incident-form", view)
}

func (c *Console) saveIncident(v *visit) error {
	form := v.typedIncident()
	if v.Typed("end") != "" {
		form.EndsAt = v.L.Now.Add(time.Minute).In(v.L.Zone).Format(period.MomentLayout) // The form has whole minutes, and this one is affected too.
	}
	id, err := incident.Save(v.ctx(), c.DB, v.Me.Actor, v.id(), form, c.Bills.Providers(), v.L.Now.In(v.L.Zone))
	return v.finish(err, fmt.Sprint("/incidents/", id), c.incidentForm)
}
