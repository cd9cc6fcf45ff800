package staff

import (
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/inbox"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
)

type inboxView struct {
	*visit
	Filter   inbox.Filter
	Receipts []order.Receipt
	postgres.Page[inbox.Notice]
}

func (c *Console) inbox(v *visit) (err error) {
	get := web.Filters(v.r)
	view := inboxView{visit: v, Receipts: order.Receipts, Filter: inbox.Filter{
		Receipt: order.Receipt(get("receipt")), Number: search.Clean(get("number")), From: get("from"), To: get("to"),
	}}
	view.Page, err = inbox.List(v.ctx(), c.DB, v.Me.Actor, view.Filter, v.L.Zone, v.cursor())
	if err := v.show(err, fault.Invalid); err != nil {
		return err
	}
	return v.render("inbox", view)
}
