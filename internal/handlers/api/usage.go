package api

import (
	"cmp"
	"net/http"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/usage"
)

type usageBody struct {
	RequestID      string        `json:"request_id"`
	UserID         string        `json:"user_id"`
	State          usage.State   `json:"state"`
	Credits        int64         `json:"credits"`
	Balance        int64         `json:"balance"`
	Held           int64         `json:"held,omitempty"`
	Shortfall      int64         `json:"shortfall,omitempty"`
	ExpiresAt      *time.Time    `json:"expires_at,omitempty"`
	OrderNo        string        `json:"order_no,omitempty"`
	Model          string        `json:"model,omitempty"`
	BillingVersion int           `json:"billing_version,omitempty"`
	Tokens         usage.Tokens  `json:"tokens,omitzero"`
	UnitPrices     catalog.Rates `json:"unit_prices,omitzero"`
	DurationMS     int64         `json:"duration_ms,omitempty"`
	At             *time.Time    `json:"at"`
}

func (a api) usageReply(c usage.Call, created bool, err error) (reply, error) {
	return reply{created: created, body: usageBody{
		RequestID: c.RequestID, UserID: c.UserID, State: c.StateAt(a.DB.Now()), Credits: c.Credits, Balance: c.Balance, Held: c.Held, Shortfall: c.Shortfall,
		ExpiresAt: instant(c.ExpiresAt), OrderNo: c.OrderNo, Model: c.Model, BillingVersion: c.BillingVersion, Tokens: c.Tokens, UnitPrices: c.Rates,
		DurationMS: c.DurationMS, At: instant(c.At),
	}}, err
}

func (a api) charge(r *http.Request, _ authz.Actor) (reply, error) {
	var body usage.NewCharge
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	return a.usageReply(a.Meter.Charge(r.Context(), body))
}

func (a api) hold(r *http.Request, _ authz.Actor) (reply, error) {
	body := usage.NewHold{ExpiresIn: usage.DefaultHold}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	return a.usageReply(a.Meter.Hold(r.Context(), body))
}

func (a api) release(r *http.Request, _ authz.Actor) (reply, error) {
	c, err := a.Meter.Release(r.Context(), web.Path(r, "request_id"))
	return a.usageReply(c, false, err)
}

func (a api) getUsage(r *http.Request, _ authz.Actor) (reply, error) {
	c, err := usage.Read(r.Context(), a.DB, web.Path(r, "request_id"))
	return a.usageReply(c, false, err)
}

func (a api) putPrice(r *http.Request, key authz.Actor) (reply, error) {
	var body struct {
		Input       *int64 `json:"input"`
		CachedInput *int64 `json:"cached_input"`
		Output      *int64 `json:"output"`
	}
	switch err := decode(r, &body); {
	case err != nil:
		return reply{}, err
	case body.Input == nil:
		return reply{}, fault.Field("input", "required")
	case body.Output == nil:
		return reply{}, fault.Field("output", "required")
	}
	rates := catalog.Rates{Input: *body.Input, CachedInput: *cmp.Or(body.CachedInput, body.Input), Output: *body.Output}
	price, created, err := catalog.PutPrice(r.Context(), a.DB, key, web.Path(r, "model"), rates)
	return reply{body: price, created: created}, err
}

func (a api) listPrices(r *http.Request, _ authz.Actor) (reply, error) {
	prices, err := catalog.Prices(r.Context(), a.DB)
	return reply{body: struct {
		Prices []catalog.Price `json:"prices"`
	}{prices}}, err
}

func (a api) putLimits(r *http.Request, key authz.Actor) (reply, error) {
	var body catalog.Limits
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	limits, err := catalog.SetLimits(r.Context(), a.DB, key, "", body)
	return reply{body: limits}, err
}

func (a api) getLimits(r *http.Request, _ authz.Actor) (reply, error) {
	limits, err := catalog.ShopLimits(r.Context(), a.DB)
	return reply{body: limits}, err
}

func (a api) putUserLimits(r *http.Request, key authz.Actor) (reply, error) {
	var body struct {
		DailyCredits *int64 `json:"daily_credits"`
	}
	userID := web.Path(r, "user_id")
	if err := cmp.Or(fault.UserID(userID), decode(r, &body)); err != nil {
		return reply{}, err
	}
	_, err := catalog.SetLimits(r.Context(), a.DB, key, userID, catalog.Limits{DailyCredits: body.DailyCredits})
	return reply{body: body}, err
}
