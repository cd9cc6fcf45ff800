// Package subscription follows the subscriptions that a provider renews by itself. It keeps their states and timeline.
// Each charge becomes an order of the transition service, and only orders extend or shorten a membership.
package subscription

import (
	"cmp"
	"time"

	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
)

// When says when a cancellation takes effect. The names are stored.
type When string

// The two moments.
const (
	AtPeriodEnd When = "period_end"
	Now         When = "now"
)

// Subscription is one user's agreement to be charged for a product, period after period.
type Subscription struct {
	No        string        `json:"subscription_no"`
	UserID    string        `json:"user_id"`
	Product   order.Product `json:"product"`
	GraceDays int           `json:"grace_days"`
	Provider  string        `json:"provider"`
	Account   string        `json:"account"`
	// The provider's ids of the user, the plan and the subscription. Customer is stored just before the call that creates it.
	Customer  string `json:"customer"`
	Plan      string `json:"plan"`
	Reference string `json:"reference"`

	State provider.SubscriptionState `json:"state"`
	// Ending is set once the provider has booked its end. Wanted is a cancellation of ours that it has not taken yet.
	Ending bool `json:"ending"`
	Wanted When `json:"cancel_wanted"`
	// Price is what the provider charges now, and NextPrice what it has booked for the next period.
	Price       int64     `json:"price"`
	NextPrice   int64     `json:"next_price"`
	SignURL     string    `json:"sign_url"`
	AppURL      string    `json:"app_url"`
	CreatedAt   time.Time `json:"created_at"`
	SignBy      time.Time `json:"sign_by"`
	PeriodStart time.Time `json:"period_start,omitzero"`
	PeriodEnd   time.Time `json:"period_end,omitzero"`
	GraceEnd    time.Time `json:"grace_end,omitzero"`
	EndedAt     time.Time `json:"ended_at,omitzero"`

	// CoveredUntil is the end of the newest period up to which we have every charge, and ListedUntil how far charges have been listed.
	CoveredUntil time.Time `json:"covered_until,omitzero"`
	ListedUntil  time.Time `json:"listed_until,omitzero"`
	// CaseUntil is the end of the period that its newest case was opened in.
	CaseUntil time.Time `json:"case_until,omitzero"`
	// AwaitedRefund is a batch of refunds whose outcome is open.
	AwaitedRefund string `json:"awaited_refund"`
	// KnownAt is the time that the state speaks for. Older news does not change it.
	KnownAt time.Time `json:"known_at,omitzero"`
	// Troubles counts the queries in a row that left something unexplained.
	Troubles int `json:"troubles"`
	// ClaimedUntil is in the future while a call is creating it at the provider.
	ClaimedUntil time.Time `json:"claimed_until,omitzero"`
	DueAt        time.Time `json:"due_at,omitzero"`
}

// Sum is some minor units in its currency.
func (s *Subscription) Sum(minor int64) money.Amount {
	return money.Amount{Minor: minor, Currency: s.Product.Currency}
}

// Over reports whether nothing more is expected to be charged.
func (s *Subscription) Over() bool {
	return s.State == provider.Cancelled || s.State == provider.Expired
}

// Outlook says what happens next, in words fit for the buyer.
func (s *Subscription) Outlook(l i18n.Locale) string {
	next := l.Price(s.Sum(cmp.Or(s.NextPrice, s.Price)))
	switch {
	case s.Over():
		return l.T("outlook." + string(s.State))
	case s.State == provider.Pending:
		return l.T("outlook.pending", l.Moment(s.SignBy))
	case s.Wanted != "":
		return l.T("outlook.cancelling")
	case s.State == provider.PastDue:
		return l.T("outlook.past_due", next, l.Moment(cmp.Or(s.GraceEnd, s.PeriodEnd)))
	case s.Ending:
		return l.T("outlook.ending", l.Moment(s.PeriodEnd))
	case s.PeriodEnd.Before(l.Now):
		return l.T("outlook.due", next, l.Moment(s.PeriodEnd))
	case s.NextPrice != 0 && s.NextPrice != s.Price:
		return l.T("outlook.renews_changed", next, l.Day(s.PeriodEnd))
	}
	return l.T("outlook.renews", next, l.Day(s.PeriodEnd))
}

func (s *Subscription) agreement() provider.Agreement {
	return provider.Agreement{No: s.No, Reference: s.Reference, Customer: s.Customer, Plan: s.Plan, Title: s.Product.Name, GraceDays: s.GraceDays}
}

// take moves to where the provider says that it stood at a time, and lists what changed. A cancelled one stays so,
// and none goes back to its sign-up.
func (s *Subscription) take(st provider.Standing, at time.Time) (changes []order.EventKind) {
	s.Reference = cmp.Or(s.Reference, st.Reference)
	backwards := st.State == provider.Pending || (st.State == provider.Expired && s.State != provider.Pending)
	if s.State == provider.Cancelled || st.State == "" || backwards || at.Before(s.KnownAt.Truncate(time.Second)) {
		return nil
	}
	was := *s
	s.State, s.Ending, s.NextPrice, s.GraceEnd, s.KnownAt = st.State, st.Ending && st.State.Running(), st.NextPrice, time.Time{}, at
	s.Plan, s.Price = cmp.Or(st.Plan, s.Plan), cmp.Or(st.Price, s.Price)
	switch s.EndedAt = (time.Time{}); s.State {
	case provider.Active, provider.Trialing:
		s.PeriodStart, s.PeriodEnd = cmp.Or(st.PeriodStart, s.PeriodStart), cmp.Or(st.PeriodEnd, s.PeriodEnd)
	case provider.PastDue:
		// Its dates may be those of the period that is unpaid.
		s.PeriodStart, s.PeriodEnd, s.GraceEnd = cmp.Or(s.PeriodStart, st.PeriodStart), cmp.Or(s.PeriodEnd, st.PeriodEnd), st.GraceEnd
	default:
		s.EndedAt, s.NextPrice = at, 0
	}
	if s.State == provider.Trialing {
		s.CoveredUntil = s.PeriodEnd
	}
	if s.State == provider.Cancelled || (s.Wanted == AtPeriodEnd && s.Ending) {
		s.Wanted = ""
	}
	note := func(changed bool, kind order.EventKind) {
		if changed {
			changes = append(changes, kind)
		}
	}
	note(s.State != was.State, stateEvents[s.State])
	note(s.State == was.State && s.PeriodEnd.After(was.PeriodEnd), order.SubscriptionRenewed)
	note(s.Plan != was.Plan || s.Price != was.Price, order.SubscriptionPlanChanged)
	note(s.NextPrice != was.NextPrice && s.NextPrice != 0, order.SubscriptionPlanBooked)
	note(s.Ending && !was.Ending, order.SubscriptionEnding)
	note(was.Ending && !s.Ending && s.State.Running(), order.SubscriptionResumed)
	return changes
}

var stateEvents = map[provider.SubscriptionState]order.EventKind{
	provider.Trialing: order.SubscriptionTrial, provider.Active: order.SubscriptionActive, provider.PastDue: order.SubscriptionPastDue,
	provider.Cancelled: order.SubscriptionCancelled, provider.Expired: order.SubscriptionExpired,
}

const (
	slowestWatch = 6 * time.Hour
	// afterEnd is how long one that is over is still watched, for a last charge or refund.
	afterEnd = time.Hour
)

// nextLook is when to ask again if all is well. It is zero once nothing more can happen.
func (s *Subscription) nextLook(now time.Time) time.Time {
	// The gap grows with the time since something was expected, and never passes the next thing that is.
	since := func(expected time.Time, least time.Duration, next time.Time) time.Time {
		at := now.Add(min(max(least, now.Sub(expected)/4), slowestWatch))
		if now.Before(next) && next.Before(at) {
			return next
		}
		return at
	}
	switch lastChance := s.SignBy.Add(2 * time.Minute); {
	case s.State == provider.Pending:
		return since(s.CreatedAt, 5*time.Second, s.SignBy)
	case s.State == provider.Expired && s.SignURL != "" && now.Before(lastChance):
		return since(s.CreatedAt, time.Minute, lastChance) // Its link cannot be closed.
	case s.State == provider.Cancelled && now.Before(s.EndedAt.Add(afterEnd)):
		return s.EndedAt.Add(afterEnd)
	case s.Over():
		return time.Time{}
	case now.Before(s.PeriodEnd):
		return since(time.Time{}, 0, s.PeriodEnd)
	}
	return since(s.PeriodEnd, 30*time.Second, s.GraceEnd)
}
