package buyer

import (
	"net/http"
	"strconv"
	"strings"

	"paydesk/internal/handlers/web"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

type statusView struct {
	*visit
	// MayContinue is set if the live payment has a link that may still be paid.
	MayContinue bool
	// Help is set once the wait is long.
	Help bool
	// Failure says why the last payment was declined, if we can put it in the buyer's words.
	Failure string
}

// PhoneEnd is enough of the number that a request went to for the buyer to see a mistake.
func (s statusView) PhoneEnd() string {
	if s.Stage.Name != "in_app" {
		return ""
	}
	phone := s.Order.LivePayment().Phone
	return phone[max(0, len(phone)-4):]
}

// link is the provider's link of the live payment, while the order wants it paid.
func (s site) link(v *visit) (string, error) {
	if live := v.Order.LivePayment(); live != nil && v.Order.Payable(v.L.Now) && !live.Abandoned {
		return s.transitions.PayURL(v.Order, live)
	}
	return "", nil
}

// mayContinue is link without the cost of signing one. A payment that no worker starts always has a link.
func (v *visit) mayContinue() bool {
	live := v.Order.LivePayment()
	return live != nil && v.Order.Payable(v.L.Now) && !live.Abandoned && (live.PayURL != "" || (live.Sends == 0 && live.State != order.PaymentQueued))
}

// show serves one of the pages after checkout, or leads on to the one that is true now.
func (s site) show(page string) func(*visit) error {
	return func(v *visit) error {
		if wantsJSON(v.r) {
			return s.status(v)
		}
		if v.Stage.Page != page {
			return v.redirect(v.Stage.path(v.Order))
		}
		view := statusView{visit: v, MayContinue: v.mayContinue(), Help: page == waitingPage && waited(v.Order, v.L.Now) >= helpAfter}
		if view.MayContinue && v.r.URL.Query().Has("continue") {
			link, err := s.link(v)
			if err != nil {
				return err
			}
			return v.redirect(link)
		}
		if page == failurePage {
			view.Failure = failure(v.L.Language, v.Order.Payments[len(v.Order.Payments)-1])
		}
		if v.Refresh = refreshSeconds(v.Stage, v.Order, v.L.Now); v.Refresh > 0 {
			v.w.Header().Set("Refresh", strconv.Itoa(v.Refresh))
		}
		return v.render(http.StatusOK, "status", view)
	}
}

func failure(l *i18n.Language, p order.Payment) string {
	if p.Phone != "" && l.Has("phone_failure."+p.Failure) {
		return l.T("phone_failure." + p.Failure)
	}
	if l.Has("failure." + p.Failure) {
		return l.T("failure." + p.Failure)
	}
	return ""
}

func wantsJSON(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, ".json") || strings.HasPrefix(r.Header.Get("Accept"), "application/json")
}

// statusBody is the waiting page for a single-page app. It names nobody.
type statusBody struct {
	OrderNo   string      `json:"order_no"`
	State     order.State `json:"state"`
	Status    string      `json:"status"`
	Delivered bool        `json:"delivered"`
	// PollAfter is 0 if nothing is about to change.
	PollAfter int    `json:"poll_after"`
	CanRetry  bool   `json:"can_retry"`
	PageURL   string `json:"page_url"`
	Continue  string `json:"continue_url,omitempty"`
}

var statuses = map[string]string{checkoutPage: "unpaid", waitingPage: "waiting", successPage: "success", failurePage: "failed", expiredPage: "expired"}

func (s site) status(v *visit) error {
	o, checkout := v.Order, s.transitions.CheckoutURL(v.Order)
	body := statusBody{
		OrderNo: o.No, State: o.State, Status: statuses[v.Stage.Page], Delivered: o.DeliveryState() == order.Delivered,
		PollAfter: refreshSeconds(v.Stage, o, v.L.Now), CanRetry: v.MayRetry(),
		PageURL: checkout + strings.TrimPrefix(v.Stage.path(o), o.BuyerPath()),
	}
	if v.mayContinue() {
		body.Continue = checkout + "/status?continue=1"
	}
	web.JSON(v.w, http.StatusOK, body)
	return nil
}
