package staff

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/reconcile"
)

// uploadTime is for sending a large bill and comparing it.
const uploadTime = 15 * time.Minute

type billsView struct {
	*visit
	reconcile.Overview
	Providers []string
}

func (c *Console) bills(v *visit) error {
	overview, err := c.Bills.Overview(v.ctx(), v.Me.Actor, v.cursor())
	if err != nil {
		return err
	}
	return v.render("bills", billsView{v, overview, c.Bills.Providers()})
}

func (c *Console) uploadBill(v *visit) error {
	result, err := c.Bills.Upload(v.ctx(), v.Me.Actor, v.uploaded)
	location := fmt.Sprint("/reconciliation/", result.ID)
	if result.Repeat {
		location += "?repeat"
	}
	return v.finish(err, location, c.bills)
}

// uploaded streams the form, whose field provider comes before its file.
func (v *visit) uploaded() (provider string, file io.Reader, err error) {
	deadlines := http.NewResponseController(v.w)
	_, _ = deadlines.SetReadDeadline(time.Now().Add(uploadTime)), deadlines.SetWriteDeadline(time.Now().Add(uploadTime))
	if limit := web.BodyLimit(v.r.URL.Path); v.r.ContentLength > limit {
		return "", nil, &http.MaxBytesError{Limit: limit}
	}
	form, err := v.r.MultipartReader()
	for err == nil {
		part, partErr := form.NextPart()
		switch err = partErr; {
		case err != nil:
		case part.FormName() == "provider":
			typed, _ := io.ReadAll(io.LimitReader(part, 40))
			provider = string(typed)
			v.r.PostForm.Set("provider", provider)
		case part.FileName() != "":
			return provider, part, nil
		}
	}
	return "", nil, fault.Field("file", "required")
}

type billView struct {
	*visit
	reconcile.Report
	Classes []string
	Class   string
}

func (b billView) Exports() []Link { return b.exports(fmt.Sprint("/reconciliation/", b.ID, "/export")) }

func (c *Console) bill(v *visit) (err error) {
	view := billView{visit: v, Classes: reconcile.Classes, Class: web.Filters(v.r)("class")}
	if view.Report, err = c.Bills.Report(v.ctx(), v.Me.Actor, v.id(), view.Class, v.cursor()); err != nil {
		return err
	}
	if view.States["checking"] > 0 && v.L.Now.Sub(view.At) < 2*time.Minute {
		v.w.Header().Set("Refresh", "3")
	}
	return v.render("bill", view)
}

func (c *Console) exportBill(v *visit) error {
	return v.export(fmt.Sprint("bill", v.id()), func(format export.Format, out io.Writer) error {
		return c.Bills.Export(v.ctx(), v.Me.Actor, v.id(), v.L.Zone, format, out)
	})
}
