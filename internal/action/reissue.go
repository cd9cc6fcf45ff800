package action

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

var reissue = &definition{
	name: "reissue", ask: authz.Repair, rule: atOnce,
	blocked: func(s subject) string {
		switch {
		case s.Reason != order.Expired:
			return "not_expired"
		case !s.AtCheckout():
			return "no_checkout"
		case s.Elsewhere():
			return "imported"
		case s.ReplacedBy != "":
			return "already_replaced"
		case s.Case(order.CaseMismatch) != nil:
			return "case_open"
		}
		return ""
	},
	effects: func(l i18n.Locale, s subject, _ Params) []string {
		return []string{l.T("effect.reissue", s.Name), l.T("effect.reissue_once")}
	},
	run: func(ctx context.Context, s *Service, about subject, r *Request) (commit, error) {
		o, err := s.transitions.Reissue(ctx, about.Order, r.Requester)
		switch {
		case fault.Is(err, fault.Conflict):
			return ends("not_replaceable", true), nil
		case err != nil:
			return nil, err
		case o.Replaces != about.No:
			return ends("has_unfinished_order", true), nil
		}
		return ends("reissued", false), nil
	},
}
