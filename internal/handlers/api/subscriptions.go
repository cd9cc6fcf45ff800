package api

import (
	"net/http"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/subscription"
)

func (a api) subscriptionReply(sub *subscription.Subscription, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	return reply{body: sub.Public(a.DB.Now())}, nil
}

func (a api) subscribe(r *http.Request, key authz.Actor) (reply, error) {
	body := subscription.New{GraceDays: subscription.DefaultGraceDays}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	sub, created, err := a.Subscriptions.SignUp(r.Context(), key.Email, body)
	answer, err := a.subscriptionReply(sub, err)
	answer.created = created
	return answer, err
}

func (a api) getSubscription(r *http.Request, _ authz.Actor) (reply, error) {
	return a.subscriptionReply(subscription.Read(r.Context(), a.DB, web.Path(r, "subscription_no")))
}

func (a api) cancelSubscription(r *http.Request, key authz.Actor) (reply, error) {
	body := struct {
		When subscription.When `json:"when"`
	}{subscription.AtPeriodEnd}
	if r.ContentLength != 0 {
		if err := decode(r, &body); err != nil {
			return reply{}, err
		}
	}
	if body.When != subscription.AtPeriodEnd && body.When != subscription.Now {
		return reply{}, fault.Field("when", "one_of", "period_end, now")
	}
	sub, err := a.Subscriptions.Cancel(r.Context(), web.Path(r, "subscription_no"), body.When, key.Email)
	answer, err := a.subscriptionReply(sub, err)
	answer.unfinished = err == nil && sub.State.Running() && sub.Wanted != ""
	return answer, err
}

func (a api) listSubscriptions(r *http.Request, _ authz.Actor) (reply, error) {
	subs, err := subscription.OfUser(r.Context(), a.DB, web.Path(r, "user_id"))
	list := make([]subscription.Public, len(subs))
	for i, sub := range subs {
		list[i] = sub.Public(a.DB.Now())
	}
	return reply{body: struct {
		Subscriptions []subscription.Public `json:"subscriptions"`
	}{list}}, err
}
