package api

import (
	"net/http"

	"paydesk/internal/agentpay"
	"paydesk/internal/authz"
)

func (a api) bill(r *http.Request, key authz.Actor) (reply, error) {
	body := agentpay.NewBill{ExpiresIn: agentpay.DefaultExpiresIn}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	receipt, err := a.Agents.Bill(r.Context(), key.Email, body)
	if err != nil {
		return reply{}, err
	}
	return reply{created: receipt.Fresh, body: struct {
		Header string    `json:"payment_needed"`
		Order  orderBody `json:"order"`
	}{receipt.Header, a.orderBody(receipt.Order)}}, nil
}

func (a api) redeem(r *http.Request, key authz.Actor) (reply, error) {
	var body agentpay.NewProof
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	receipt, err := a.Agents.Redeem(r.Context(), key.Email, body)
	if err != nil {
		return reply{}, err
	}
	return reply{created: receipt.Fresh, body: struct {
		Header string    `json:"payment_validation"`
		Order  orderBody `json:"order"`
	}{receipt.Header, a.orderBody(receipt.Order)}}, nil
}
