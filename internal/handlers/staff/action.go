package staff

import (
	"crypto/rand"
	"fmt"
	"net/http"

	"paydesk/internal/action"
	"paydesk/internal/handlers/web"
)

type actionView struct {
	*visit
	action.Preview
	FormKey string
	// Back is the page of the order or case, or the admin's.
	Back string
}

// Value is what a field shows: what was typed, or its default on a form that has not been sent.
func (a actionView) Value(field action.Field) string {
	if typed := a.Typed(field.Name); typed != "" || (a.r.Method == http.MethodPost && field.Options == nil) {
		return typed
	}
	if linked := web.Filters(a.r)(field.Name); linked != "" && a.Order != nil {
		return linked
	}
	if field.Options != nil {
		return field.Options[0].Value
	}
	return field.Default
}

func (v *visit) input() action.Input {
	in := action.Input{OrderNo: web.Path(v.r, "order_no"), CaseID: v.id(), SubscriptionNo: web.Path(v.r, "subscription_no"), Form: v.r.PostForm}
	if v.r.Method == http.MethodGet {
		in.Form, in.Unsent = v.r.URL.Query(), true
	}
	return in
}

func (c *Console) actionForm(v *visit) error {
	preview, err := c.Actions.Preview(v.ctx(), v.Me.Actor, v.L, web.Path(v.r, "name"), v.input())
	if err != nil {
		return err
	}
	view := actionView{visit: v, Preview: preview, FormKey: rand.Text(), Back: "/admin"}
	switch {
	case preview.Case != nil:
		view.Back = fmt.Sprintf("/cases/%d", v.id())
	case preview.Order != nil:
		view.Back = "/orders/" + preview.Order.No
	case preview.Subscription != nil:
		view.Back = "/subscriptions/" + preview.Subscription.No
	}
	return v.render("action", view)
}

func (c *Console) submitAction(v *visit) error {
	if v.r.URL.Query().Has("preview") {
		return c.actionForm(v)
	}
	r, err := c.Actions.Submit(v.ctx(), v.Me.Actor, web.Path(v.r, "name"), v.input())
	switch {
	case err != nil:
		return v.finish(err, "", c.actionForm)
	case r.SubscriptionNo != "":
		return v.redirect(fmt.Sprintf("/subscriptions/%s?request=%d", r.SubscriptionNo, r.ID))
	case r.CaseID != 0 || r.Target != "":
		return v.redirect(fmt.Sprintf("/approvals/%d", r.ID))
	}
	return v.redirect(fmt.Sprintf("/orders/%s?request=%d", r.OrderNo, r.ID))
}
