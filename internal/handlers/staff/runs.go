package staff

import (
	"fmt"
	"io"
	"net/http"

	"paydesk/internal/action"
	"paydesk/internal/export"
	"paydesk/internal/handlers/web"
	"paydesk/internal/postgres"
)

type runsView struct {
	incidentsPage
	postgres.Page[action.Run]
}

func (c *Console) runs(v *visit) error {
	page, err := c.Actions.Runs(v.ctx(), v.Me.Actor, 0, v.cursor())
	if err != nil {
		return err
	}
	return v.render("runs", runsView{incidentsPage{v}, page})
}

type runFormView struct {
	*visit
	action.Choices
	Sent bool
}

func (c *Console) runForm(v *visit) error {
	choices, err := c.Actions.RunChoices(v.ctx(), v.Me.Actor, v.orderFilter(), v.L.Zone)
	if err != nil {
		return err
	}
	return v.render("run-form", runFormView{v, choices, v.r.Method == http.MethodPost})
}

func (c *Console) draftRun(v *visit) error {
	id, err := c.Actions.DraftRun(v.ctx(), v.Me.Actor, v.L, action.Selection{List: v.Typed("list"), Filter: v.orderFilter()}, v.r.PostForm)
	return v.finish(err, runPath(id), c.runForm)
}

func runPath(id int64) string { return fmt.Sprint("/incidents/runs/", id) }

type runView struct {
	*visit
	action.Progress
	Show   string
	States []string
}

func (r runView) Exports() []Link { return r.exports(runPath(r.ID) + "/export") }

// Through counts the eligible orders that no longer wait.
func (r runView) Through() int { return r.Summary.Eligible - r.Counts["waiting"] }

func (c *Console) run(v *visit) (err error) {
	view := runView{visit: v, Show: web.Filters(v.r)("show"), States: action.ItemStates}
	if view.Progress, err = c.Actions.Progress(v.ctx(), v.Me.Actor, v.id(), view.Show, v.cursor()); err != nil {
		return err
	}
	if view.State == action.Running && v.r.Method == http.MethodGet {
		v.w.Header().Set("Refresh", "3")
	}
	return v.render("run", view)
}

func (c *Console) requestRun(v *visit) error {
	v.r.PostForm.Set("run", fmt.Sprint(v.id()))
	_, err := c.Actions.Submit(v.ctx(), v.Me.Actor, action.BulkRun, action.Input{Form: v.r.PostForm})
	return v.finish(err, runPath(v.id()), c.run)
}

func (c *Console) steerRun(v *visit) error {
	return v.finish(c.Actions.Steer(v.ctx(), v.Me.Actor, v.id(), web.Path(v.r, "move")), runPath(v.id()), c.run)
}

func (c *Console) exportRun(v *visit) error {
	return v.export(fmt.Sprint("run", v.id()), func(format export.Format, out io.Writer) error {
		return c.Actions.ExportRun(v.ctx(), v.Me.Actor, v.id(), v.L.Zone, format, out)
	})
}
