package action

import (
	"cmp"
	"context"
	"errors"
	"net/url"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
	"paydesk/internal/subscription"
)

// Preview is what an action would do.
type Preview struct {
	Offer
	// Order is nil for a case that has none, and Case for an action on an order.
	Order        *order.Order
	Case         *order.Case
	Subscription *subscription.Subscription
	Fields       []Field
	Effects      []string
	Rule         Rule
	Precedents   Precedents
}

// open checks the permission, and finds the action and what it is about.
func (s *Service) open(ctx context.Context, by authz.Actor, name string, in Input) (of ref, err error) {
	if of.def, err = find(name); err != nil {
		return of, err
	}
	def := of.def
	if of.by, of.caseID, of.subscriptionNo = by, in.CaseID, in.SubscriptionNo; def.setting != nil {
		of.target = def.setting.target(in)
	}
	if err := audit.Require(ctx, s.db, by, def.ask, audit.Entry{Action: name, OrderNo: in.OrderNo, CaseID: in.CaseID, Target: cmp.Or(of.target, in.SubscriptionNo)}); err != nil {
		return of, err
	}
	switch {
	case def.onCase != (in.CaseID != 0), def.onSubscription != (in.SubscriptionNo != ""), def.setting != nil && in.OrderNo != "":
		return of, fault.New(fault.NotFound, "no_page")
	case def.setting != nil, def.onSubscription:
		return of, nil
	case !def.onCase:
		if err = s.db.Read(ctx, &of.orderID, "SELECT to_json(id) FROM orders WHERE order_no = ?", in.OrderNo); errors.Is(err, postgres.ErrNotFound) {
			err = fault.New(fault.NotFound, "no_order")
		}
		return of, err
	}
	c, err := cases.Read(ctx, s.db, in.CaseID)
	if err != nil {
		return of, err
	}
	if !def.namesOrder {
		of.orderID = c.OrderID
		return of, nil
	}
	err = s.db.Read(ctx, &of.orderID, "SELECT to_json(id) FROM orders WHERE lower(order_no) = lower(?0) ORDER BY order_no = ?0 DESC LIMIT 1",
		search.Clean(in.Form.Get("order_no")))
	if errors.Is(err, postgres.ErrNotFound) {
		err = nil // The action names the field.
	}
	return of, err
}

// Preview describes an action, with as much of the input as is valid so far. It changes nothing.
func (s *Service) Preview(ctx context.Context, by authz.Actor, l i18n.Locale, name string, in Input) (Preview, error) {
	of, err := s.open(ctx, by, name, in)
	if err != nil {
		return Preview{}, err
	}
	about, err := s.readSubject(ctx, of)
	if err == nil && about.Order != nil {
		err = audit.Looked(ctx, s.db, by, about.No)
	}
	if err != nil {
		return Preview{}, err
	}
	def := of.def
	preview := Preview{Offer: def.offer(about), Order: about.Order, Case: about.inCase, Subscription: about.subscription}
	if preview.Blocked != "" {
		return preview, nil
	}
	if def.fields != nil {
		preview.Fields = def.fields(l, about)
	}
	var params Params
	if def.parse != nil {
		params, _ = def.parse(about, withDefaults(in, preview.Fields))
	}
	preview.Effects = def.effects(l, about, params)
	if preview.Rule, err = def.rule(ctx, s.db, about, params); err == nil && def.needsReason {
		preview.Precedents, err = s.precedents(ctx, about, params, 0)
	}
	return preview, err
}

// withDefaults fills in the form as it is shown: every choice made, and text fields filled until it is sent.
func withDefaults(in Input, fields []Field) Input {
	form := url.Values{}
	for _, field := range fields {
		value := in.Form.Get(field.Name)
		if in.Unsent && value == "" {
			value = field.Default
		}
		if value == "" && field.Options != nil {
			value = field.Options[0].Value
		}
		form.Set(field.Name, value)
	}
	in.Form = form
	return in
}
