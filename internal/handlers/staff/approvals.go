package staff

import (
	"context"
	"fmt"
	"slices"

	"paydesk/internal/action"
	"paydesk/internal/authz"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/subscription"
	"paydesk/internal/timeline"
)

type approvalsView struct {
	*visit
	Tray  action.Tray
	Trays []action.Tray
	postgres.Page[*action.Request]
}

func (c *Console) approvals(v *visit) (err error) {
	// The first tray is the one that the role opens most.
	view := approvalsView{visit: v, Trays: []action.Tray{action.All, action.Waiting}}
	if v.Me.Can(authz.Approve) {
		view.Trays = []action.Tray{action.Waiting, action.Mine, action.All}
	} else if v.Me.Can(authz.Request) || v.Me.Can(authz.Administer) {
		view.Trays = []action.Tray{action.Mine, action.Waiting, action.All}
	}
	view.Tray = view.Trays[max(0, slices.Index(view.Trays, action.Tray(v.r.URL.Query().Get("tray"))))]
	if view.Page, err = c.Actions.List(v.ctx(), v.Me.Actor, view.Tray, v.cursor()); err != nil {
		return err
	}
	return v.render("approvals", view)
}

type approvalView struct {
	*visit
	action.Review
	// Order and Verdict are zero for a request about money that has no order.
	Order        *order.Order
	Subscription *subscription.Subscription
	Verdict      timeline.Verdict
	MayApprove   bool
	// Secret is the link or key that has just been collected.
	Secret string
}

func (c *Console) approval(v *visit) error { return c.showApproval(v, "") }

func (c *Console) collect(v *visit) error {
	secret, err := c.Actions.Collect(v.ctx(), v.Me.Actor, v.id())
	if err != nil {
		return c.afterDecision(v, err)
	}
	return c.showApproval(v, secret)
}

func (c *Console) showApproval(v *visit, secret string) (err error) {
	view := approvalView{visit: v, Secret: secret, MayApprove: v.Me.Can(authz.Approve)}
	if view.Review, err = c.Actions.Review(v.ctx(), v.Me.Actor, v.L, v.id()); err != nil {
		return err
	}
	if view.Order, view.Verdict, err = c.verdictOn(v, view.OrderNo); err != nil {
		return err
	}
	if view.SubscriptionNo != "" {
		history, err := timeline.ReadSubscription(v.ctx(), c.DB, v.Me.Actor, view.SubscriptionNo, 0)
		if err != nil {
			return err
		}
		view.Subscription, view.Verdict = history.Subscription, history.Judge(v.L)
	}
	return v.render("approval", view)
}

func (c *Console) decide(decision func(context.Context, authz.Actor, int64, string) (*action.Request, error)) handler {
	return func(v *visit) error {
		_, err := decision(v.ctx(), v.Me.Actor, v.id(), v.r.PostForm.Get("comment"))
		return c.afterDecision(v, err)
	}
}

func (c *Console) withdraw(v *visit) error {
	_, err := c.Actions.Withdraw(v.ctx(), v.Me.Actor, v.id())
	return c.afterDecision(v, err)
}

func (c *Console) afterDecision(v *visit, err error) error {
	return v.finish(err, fmt.Sprintf("/approvals/%d", v.id()), c.approval)
}
