package action

import (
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
)

// Preview is what an action would do.
type Preview struct {
	Offer
	// Order is nil for a case that has none, and Case for an action on an order.
	Order      *order.Order
	Case       *order.Case
	Fields     []Field
	Effects    []string
	Precedents Precedents
}

// open checks the permission, and finds the action and the id of the order that it is about, if any.
func (s *Service) open(ctx context.Context, by authz.Actor, name string, in Input) (def *definition, orderID int64, err error) {
	if def, err = find(name); err != nil {
		return nil, 0, err
	}
	if err := audit.Require(ctx, s.db, by, def.ask, audit.Entry{Action: name, OrderNo: in.OrderNo, CaseID: in.CaseID}); err != nil {
		return nil, 0, err
	}
	if def.onCase != (in.CaseID != 0) {
		return nil, 0, fault.New(fault.NotFound, "no_page")
	}
	if !def.onCase {
		err = s.db.Read(ctx, &orderID, "SELECT to_json(id) FROM orders WHERE order_no = ?", in.OrderNo)
		if errors.Is(err, postgres.ErrNotFound) {
			err = fault.New(fault.NotFound, "no_order")
		}
		return def, orderID, err
	}
	c, err := cases.Read(ctx, s.db, in.CaseID)
	if err != nil {
		return nil, 0, err
	}
	if !def.namesOrder {
		return def, c.OrderID, nil
	}
	err = s.db.Read(ctx, &orderID, "SELECT to_json(id) FROM orders WHERE lower(order_no) = lower(?0) ORDER BY order_no = ?0 DESC LIMIT 1",
		search.Clean(in.Form.Get("order_no")))
	if errors.Is(err, postgres.ErrNotFound) {
		err = nil // The action names the field.
	}
	return def, orderID, err
}

// Preview describes an action, with as much of the input as is valid so far. It changes nothing.
func (s *Service) Preview(ctx context.Context, by authz.Actor, l i18n.Locale, name string, in Input) (Preview, error) {
	def, orderID, err := s.open(ctx, by, name, in)
	if err != nil {
		return Preview{}, err
	}
	about, err := s.readSubject(ctx, orderID, in.CaseID)
	if err == nil && about.Order != nil {
		err = audit.Looked(ctx, s.db, by, about.No)
	}
	if err != nil {
		return Preview{}, err
	}
	preview := Preview{Offer: def.offer(by, about), Order: about.Order, Case: about.inCase}
	if preview.Blocked != "" {
		return preview, nil
	}
	var params Params
	if def.parse != nil {
		preview.Fields = def.fields(l, about)
		in.Form = withDefaults(in.Form, preview.Fields)
		params, _ = def.parse(about, in)
	}
	if preview.Effects = def.effects(l, about, params); preview.NeedsApproval {
		preview.Precedents, err = s.precedents(ctx, about.Order, 0)
	}
	return preview, err
}

// withDefaults fills in the form as it is shown: every choice made, and text fields filled until it is sent.
func withDefaults(sent url.Values, fields []Field) url.Values {
	form := url.Values{}
	for _, field := range fields {
		value := sent.Get(field.Name)
		if len(sent) == 0 {
			value = field.Default
		}
		if value == "" && field.Options != nil {
			value = field.Options[0].Value
		}
		form.Set(field.Name, value)
	}
	return form
}
