package staff

import (
	"crypto/rand"
	"fmt"

	"paydesk/internal/action"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/timeline"
)

type orderView struct {
	*visit
	timeline.History
	Verdict  timeline.Verdict
	Timeline []timeline.Entry
	// Offers can be used now; Unavailable cannot, and say why.
	Offers, Unavailable []action.Offer
	// Request is the one that the reader has just made.
	Request *action.Request
	FormKey string
}

func (c *Console) order(v *visit) error {
	query := v.r.URL.Query()
	history, err := timeline.Read(v.ctx(), c.DB, v.Me.Actor, web.Path(v.r, "order_no"), number(query.Get("before")))
	if err != nil {
		return err
	}
	view := orderView{
		visit: v, History: history, Verdict: timeline.Judge(v.L, history.Order), Timeline: history.Entries(v.L),
		FormKey: rand.Text(),
	}
	for _, offer := range action.Offers(v.Me.Actor, history.Order) {
		if offer.Blocked == "" {
			view.Offers = append(view.Offers, offer)
		} else {
			view.Unavailable = append(view.Unavailable, offer)
		}
	}
	if id := number(query.Get("request")); id != 0 {
		if r, err := c.Actions.Get(v.ctx(), v.Me.Actor, id); err == nil && r.OrderID == history.Order.ID {
			view.Request = r
		}
	}
	return v.render("order", view)
}

type actionView struct {
	*visit
	action.Preview
	FormKey string
}

func (v *visit) input() action.Input {
	form := v.r.PostForm
	return action.Input{Reason: form.Get("reason"), Ticket: form.Get("ticket"), FormKey: form.Get("form_key"), Value: form.Get}
}

func (c *Console) actionForm(v *visit) error {
	preview, err := c.Actions.Preview(v.ctx(), v.Me.Actor, v.L, web.Path(v.r, "name"), web.Path(v.r, "order_no"), v.input())
	if err != nil {
		return err
	}
	return v.render("action", actionView{visit: v, Preview: preview, FormKey: rand.Text()})
}

func (c *Console) submitAction(v *visit) error {
	if v.r.URL.Query().Has("preview") {
		return c.actionForm(v)
	}
	r, err := c.Actions.Submit(v.ctx(), v.Me.Actor, web.Path(v.r, "name"), web.Path(v.r, "order_no"), v.input())
	if err == nil {
		return v.redirect(fmt.Sprintf("/orders/%s?request=%d", r.OrderNo, r.ID))
	}
	if err := v.show(err, fault.Invalid, fault.Conflict); err != nil {
		return err
	}
	return c.actionForm(v)
}
