package api

import (
	"net/http"

	"paydesk/internal/authz"
	"paydesk/internal/catalog"
	"paydesk/internal/handlers/web"
	"paydesk/internal/ledger"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/search"
	"paydesk/internal/transition"
)

func (a api) putProduct(r *http.Request, key authz.Actor) (reply, error) {
	var body struct {
		Name string `json:"name"`
		money.Amount
		order.Grants
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	product, created, err := catalog.Put(r.Context(), a.DB, key,
		order.Product{SKU: web.Path(r, "sku"), Name: body.Name, Amount: body.Amount, Grants: body.Grants})
	return reply{body: product, created: created}, err
}

func (a api) createOrder(r *http.Request, key authz.Actor) (reply, error) {
	body := transition.NewOrder{ExpiresIn: transition.DefaultExpiresIn}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	o, created, err := a.Transitions.Create(r.Context(), order.FromMerchant, key.Email, body)
	if err != nil {
		return reply{}, err
	}
	return reply{body: a.orderBody(o), created: created}, nil
}

func (a api) namedOrder(r *http.Request) (*order.Order, error) {
	return orderdb.ByNo(r.Context(), a.DB, web.Path(r, "order_no"))
}

func (a api) getOrder(r *http.Request, _ authz.Actor) (reply, error) {
	o, err := a.namedOrder(r)
	if err != nil {
		return reply{}, err
	}
	return reply{body: a.orderBody(o)}, nil
}

func (a api) pay(r *http.Request, key authz.Actor) (reply, error) {
	var wanted transition.NewPayment
	if err := decode(r, &wanted); err != nil {
		return reply{}, err
	}
	o, err := a.namedOrder(r)
	if err != nil {
		return reply{}, err
	}
	o, started, err := a.Transitions.Pay(r.Context(), o.ID, wanted, order.FromMerchant, key.Email)
	if err != nil {
		return reply{}, err
	}
	body := newPaymentBody(*o.LivePayment())
	body.PayURL, err = a.Transitions.NextURL(o, o.LivePayment())
	return reply{body: body, created: started}, err
}

func (a api) listOrders(r *http.Request, _ authz.Actor) (reply, error) {
	get := web.Filters(r)
	page, err := search.OrdersOfUser(r.Context(), a.DB, web.Path(r, "user_id"), order.State(get("state")), get("cursor"), get("limit"))
	body := orderListBody{Orders: make([]orderBody, len(page.Rows))}
	for i, o := range page.Rows {
		body.Orders[i] = a.orderBody(o)
	}
	if page.Next != "" {
		body.NextCursor = &page.Next
	}
	return reply{body: body}, err
}

func (a api) closeOrder(r *http.Request, key authz.Actor) (reply, error) {
	o, err := a.namedOrder(r)
	if err == nil {
		o, err = a.Transitions.Close(r.Context(), o, key.Email)
	}
	if err != nil {
		return reply{}, err
	}
	return reply{body: a.orderBody(o)}, nil
}

func (a api) balance(r *http.Request, _ authz.Actor) (reply, error) {
	b, err := ledger.ReadBalance(r.Context(), a.DB, web.Path(r, "user_id"))
	return reply{body: balanceBody{
		UserID: b.UserID, Credits: b.Credits, Held: b.Held, Available: max(0, b.Credits-b.Held), MemberUntil: instant(b.MemberUntil),
		GraceUntil: instant(b.GraceUntil), Member: b.MemberUntil.After(a.DB.Now()) || !b.GraceUntil.IsZero(),
	}}, err
}
