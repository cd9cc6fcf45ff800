package staff

import (
	"crypto/rand"

	"paydesk/internal/action"
	"paydesk/internal/authz"
	"paydesk/internal/casework"
	"paydesk/internal/handlers/web"
	"paydesk/internal/order"
	"paydesk/internal/timeline"
)

type orderView struct {
	*visit
	timeline.History
	Verdict  timeline.Verdict
	Timeline []timeline.Entry
	// Suggested is the verdict's action, if the reader may use it and nobody has asked already.
	Suggested string
	// Offers can be used now; Unavailable cannot, and say why.
	Offers, Unavailable []action.Offer
	// Request is the one that the reader has just made.
	Request *action.Request
	// OwnPayLink is the buyer's page of this very order, while it can be paid.
	OwnPayLink string
	FormKey    string
	MayNote    bool
	// revealed is the kind of contact that this one page shows unmasked.
	revealed string
}

// contact is a buyer's e-mail, phone or payer account as the page may show it.
type contact struct {
	Kind, Text string
	// Masked is set if the reader could ask to see it whole.
	Masked, Revealed bool
}

func (o orderView) Contact(kind, value string) any {
	if kind == o.revealed {
		return contact{Kind: kind, Text: value, Revealed: true}
	}
	return contact{Kind: kind, Text: order.Mask(value), Masked: o.Me.Can(authz.Reveal)}
}

func (c *Console) order(v *visit) error { return c.showOrder(v, "") }

func (c *Console) reveal(v *visit) error {
	kind := v.r.PostFormValue("reveal")
	if err := timeline.Reveal(v.ctx(), c.DB, v.Me.Actor, web.Path(v.r, "order_no"), kind); err != nil {
		return err
	}
	return c.showOrder(v, kind)
}

func (c *Console) showOrder(v *visit, revealed string) error {
	query := v.r.URL.Query()
	history, err := timeline.Read(v.ctx(), c.DB, v.Me.Actor, web.Path(v.r, "order_no"), number(query.Get("before")))
	if err != nil {
		return err
	}
	for _, o := range append(history.Others, history.Order) {
		if o.Payable(v.L.Now) && v.Me.Can(authz.Repair) {
			history.PayLink = c.Transitions.CheckoutURL(o)
		}
	}
	view := orderView{visit: v, revealed: revealed, History: history, Timeline: history.Entries(v.L), FormKey: rand.Text(), MayNote: v.Me.Can(authz.Repair)}
	view.Verdict = history.Judge(v.L, view.Timeline)
	for _, offer := range action.Offers(v.Me.Actor, history.Order, history.Account) {
		switch {
		case offer.Blocked == "" && offer.Name == view.Verdict.Action && view.Verdict.Elsewhere == "" && !history.Asked(offer.Name):
			view.Suggested = offer.Name
		case offer.Blocked == "":
			view.Offers = append(view.Offers, offer)
		default:
			view.Unavailable = append(view.Unavailable, offer)
		}
	}
	if view.Verdict.Elsewhere != "" && v.Me.Can(authz.Request) && !history.Asked(view.Verdict.Action) {
		view.Suggested = view.Verdict.Action
	}
	if history.Order.Payable(v.L.Now) {
		view.OwnPayLink = history.PayLink
	}
	if id := number(query.Get("request")); id != 0 {
		if r, err := c.Actions.Get(v.ctx(), v.Me.Actor, id); err == nil && r.OrderID == history.Order.ID {
			view.Request = r
		}
	}
	return v.render("order", view)
}

// verdictOn reads an order for the side of another page. With no number, it gives nil.
func (c *Console) verdictOn(v *visit, orderNo string) (*order.Order, timeline.Verdict, error) {
	if orderNo == "" {
		return nil, timeline.Verdict{}, nil
	}
	history, err := timeline.Read(v.ctx(), c.DB, v.Me.Actor, orderNo, 0)
	if err != nil {
		return nil, timeline.Verdict{}, err
	}
	return history.Order, history.Judge(v.L, nil), nil
}

func (c *Console) noteOnOrder(v *visit) error {
	no := web.Path(v.r, "order_no")
	err := c.desk().AddNote(v.ctx(), v.Me.Actor, casework.Target{OrderNo: no}, v.r.PostFormValue("note"))
	return v.finish(err, "/orders/"+no+"#timeline", c.order)
}

func (c *Console) openCase(v *visit) error {
	no := web.Path(v.r, "order_no")
	return v.finish(c.desk().Open(v.ctx(), v.Me.Actor, no, v.r.PostFormValue("note")), "/orders/"+no, c.order)
}
