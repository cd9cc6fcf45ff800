package staff

import (
	"crypto/rand"

	"paydesk/internal/action"
	"paydesk/internal/handlers/web"
	"paydesk/internal/search"
	"paydesk/internal/timeline"
)

type subscriptionView struct {
	*visit
	timeline.SubscriptionHistory
	Verdict  timeline.Verdict
	Timeline []timeline.Entry
	Lines    []search.Row
	Offers   []action.Offer
	// Request is the one that the reader has just made.
	Request *action.Request
	FormKey string
}

func (c *Console) subscription(v *visit) error {
	get := web.Filters(v.r)
	history, err := timeline.ReadSubscription(v.ctx(), c.DB, v.Me.Actor, web.Path(v.r, "subscription_no"), number(get("before")))
	if err != nil {
		return err
	}
	view := subscriptionView{
		visit: v, SubscriptionHistory: history, Verdict: history.Judge(v.L), Timeline: timeline.Describe(v.L, nil, history.Events),
		Lines: history.Charges, Offers: action.SubscriptionOffers(v.Me.Actor, history.Subscription), FormKey: rand.Text(),
	}
	if id := number(get("request")); id != 0 {
		if r, err := c.Actions.Get(v.ctx(), v.Me.Actor, id); err == nil && r.SubscriptionNo == history.Subscription.No {
			view.Request = r
		}
	}
	return v.render("subscription", view)
}
