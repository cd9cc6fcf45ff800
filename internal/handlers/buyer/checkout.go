package buyer

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/transition"
)

type checkoutView struct {
	*visit
	Choices []choice
	// HasTerms is set if any choice is paid in instalments.
	HasTerms bool
	// OnPhone is set if the app could be on this very device.
	OnPhone bool
	Phone   string
	Problem *fault.Error
}

// MinutesLeft helps a buyer in another time zone. It is 0 if the deadline is hours away.
func (c checkoutView) MinutesLeft() int {
	if left := c.Order.ExpiresAt.Sub(c.L.Now); left < 2*time.Hour {
		return int(left.Round(time.Minute).Minutes())
	}
	return 0
}

type choice struct {
	Value, Label, Note  string
	Checked, TakesPhone bool
}

func value(m order.Method) string { return fmt.Sprint(m.Provider, " ", m.Name, " ", m.Instalments) }

func (v *visit) device() provider.Device {
	if strings.Contains(v.r.UserAgent(), "Mobi") {
		return provider.Phone
	}
	return provider.Computer
}

func (v *visit) mayStart() bool {
	return v.Stage.Page == checkoutPage || (v.Stage.Page == failurePage && len(v.Order.Payments) < order.MaxPayments)
}

// MayRetry reports whether the page should invite a new try: nothing of the whole purchase is in doubt.
func (v *visit) MayRetry() bool {
	return v.Renewable(v.L.Now) || (v.Stage.Page == failurePage && v.mayStart() && !v.Unsettled())
}

// checkout is shown only while a new payment could start, so that going back never offers a second one.
func (s site) checkout(v *visit) error {
	if !v.mayStart() {
		return v.toStatus()
	}
	return s.form(v, http.StatusOK, nil)
}

func (s site) form(v *visit, status int, problem *fault.Error) error {
	view := checkoutView{visit: v, OnPhone: v.device() == provider.Phone, Phone: postgres.Excerpt(v.r.PostFormValue("phone"), 100), Problem: problem}
	checked := 0
	for _, offer := range s.transitions.Offers(v.Order) {
		if offer.Only != 0 && offer.Only != v.device() {
			continue
		}
		c := choice{Value: value(offer.Method), Label: v.L.Method(offer.Method), TakesPhone: offer.ReadPhone != nil}
		if offer.Only != 0 {
			c.Label = v.L.T("provider." + offer.Provider) // The buyer knows which device they are on.
		}
		if n := int64(offer.Instalments); n > 0 {
			c.Label, c.Note, view.HasTerms = v.L.T("buyer.instalments", n), v.L.T("buyer.each", v.L.Price(v.Order.Sum(v.Order.Minor/n))), true
		}
		if c.Value == v.r.PostFormValue("method") {
			checked = len(view.Choices)
		}
		view.Choices = append(view.Choices, c)
	}
	if view.Choices != nil {
		view.Choices[checked].Checked = true
	}
	return v.render(status, "checkout", view)
}

func (s site) pay(v *visit) error {
	if err := web.ParseForm(v.r); err != nil {
		return err
	}
	if !v.mayStart() && v.Order.LivePayment() == nil {
		return v.toStatus()
	}
	wanted := transition.NewPayment{Phone: strings.TrimSpace(v.r.PostForm.Get("phone"))}
	_, _ = fmt.Sscan(v.r.PostForm.Get("method"), &wanted.Provider, &wanted.Name, &wanted.Instalments) // Pay names what is wrong.
	if wanted.Phone == "" && v.device() == provider.Computer && v.mayStart() && s.transitions.InApp(wanted.Method) {
		return s.form(v, http.StatusBadRequest, fault.Field("phone", "required")) // A computer has no app to open.
	}
	o, _, err := s.transitions.Pay(v.r.Context(), v.Order.ID, wanted, order.FromBuyer, "")
	switch {
	case err == nil:
		return s.toCashier(v, o)
	case fault.Is(err, fault.Conflict) || (fault.Is(err, fault.Invalid) && !v.mayStart()):
		return v.toStatus()
	case fault.Is(err, fault.Invalid):
		return s.form(v, http.StatusBadRequest, fault.From(err))
	}
	return err
}

// A worker usually has a hosted cashier's link within this time. Waiting for it spares the buyer a page.
const (
	linkWait = 600 * time.Millisecond
	linkPoll = 50 * time.Millisecond
)

// toCashier sends the buyer of an order with a live payment to its cashier, or else to the waiting page.
func (s site) toCashier(v *visit, o *order.Order) error {
	waiting := s.transitions.WaitingPath(o, o.LivePayment())
	if s.transitions.InApp(o.LivePayment().Method) {
		return v.redirect(waiting)
	}
	v.Order = o
	for deadline := time.Now().Add(linkWait); ; {
		link, err := s.link(v)
		if link != "" {
			return v.redirect(link)
		}
		if err != nil || v.Order.LivePayment() == nil || time.Now().After(deadline) {
			return v.redirect(waiting)
		}
		time.Sleep(linkPoll)
		if s.load(v) != nil {
			return v.redirect(waiting)
		}
	}
}
