package buyer

import (
	"cmp"
	"time"

	"paydesk/internal/order"
)

// The pages that an order's link can lead to. All but the first are the last segment of their path.
const (
	checkoutPage = "checkout"
	waitingPage  = "status"
	successPage  = "success"
	failurePage  = "failed"
	expiredPage  = "expired"
)

// Stage is where an order stands for its buyer: the page, and the message on it.
type Stage struct{ Page, Name string }

func stageOf(chain order.Chain, inApp bool, now time.Time) Stage {
	o, live := chain.Order, chain.Order.LivePayment()
	refunded := o.Received().Minor > 0 && o.Held() == 0
	switch {
	case o.State == order.Paid && refunded:
		return Stage{successPage, "refunded"}
	case o.State == order.Paid:
		return Stage{successPage, "paid"}
	case o.Reason == order.ChainPaid:
		return Stage{expiredPage, "paid_twice"}
	case o.State == order.Review && o.Reason != order.Overdue:
		return Stage{waitingPage, "review"}
	case o.Rechecking():
		return Stage{waitingPage, "waiting"}
	case o.State == order.Closed && refunded:
		return Stage{expiredPage, "refunded"}
	case o.State == order.Closed && chain.PaidElsewhere():
		return Stage{expiredPage, "superseded"}
	case o.Reason == order.Cancelled:
		return Stage{expiredPage, "cancelled"}
	case o.Reason == order.Expired, live == nil && o.Open() && !o.Payable(now):
		return Stage{expiredPage, "expired"}
	case o.State == order.Closed:
		return Stage{expiredPage, "closed"}
	case o.State == order.Created:
		return Stage{checkoutPage, "unpaid"}
	case o.State == order.Failed:
		return Stage{failurePage, "failed"}
	case live != nil && live.Abandoned:
		return Stage{waitingPage, "stopping"}
	case !o.WantsMoney(now):
		return Stage{waitingPage, "overtime"}
	case live != nil && (live.State == order.PaymentQueued || (live.Sends > 0 && live.TradeNo == "" && live.PayURL == "")):
		return Stage{waitingPage, "preparing"}
	case inApp:
		return Stage{waitingPage, "in_app"}
	}
	if live != nil && live.ReturnedAt.IsZero() {
		return Stage{waitingPage, "started"}
	}
	return Stage{waitingPage, "waiting"}
}

func (s Stage) path(o *order.Order) string {
	if s.Page == checkoutPage {
		return o.BuyerPath()
	}
	return o.BuyerPath() + "/" + s.Page
}

// helpAfter is how long a wait must be for the page to slow down and offer help.
const helpAfter = 2 * time.Minute

// waited is how long the buyer has waited: since paying, or else since starting to pay or coming back.
func waited(o *order.Order, now time.Time) time.Duration {
	since := o.ExpiresAt
	if n := len(o.Payments); n > 0 {
		since = cmp.Or(o.PaidAt, o.Payments[n-1].ReturnedAt, o.Payments[n-1].CreatedAt)
	}
	return now.Sub(since)
}

// refreshSeconds is when a page should load again, or 0 if nothing is about to change.
func refreshSeconds(s Stage, o *order.Order, now time.Time) int {
	switch wait := waited(o, now); {
	case s.Page == expiredPage && o.Open():
		return 3 // The timer is about to close it.
	case s.Page != waitingPage && len(o.Owed()) == 0 && (s.Page != expiredPage || o.LivePayment() == nil):
		return 0
	case wait < 30*time.Second:
		return 3
	case wait < helpAfter:
		return 10
	}
	return 30
}
