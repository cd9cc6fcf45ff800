package action

import (
	"slices"

	"paydesk/internal/authz"
	"paydesk/internal/order"
)

// exits are the actions on its order that can end a case, the likeliest first.
var exits = map[order.CaseKind][]string{
	order.CasePaidAfterCancel: {"settle"},
	order.CasePaidTwice:       {"settle", "refund"},
	order.CaseUndelivered:     {"retry-fulfillment", "compensate", "refund"},
	order.CaseMismatch:        {"settle", "requery"},
	order.CaseOverdue:         {"requery", "settle"},
	order.CasePlanChanged:     {"compensate", "refund"},
	order.CaseRefundUnknown:   {"requery"},
	order.CaseRefundFailed:    {"refund"},
}

// Exits names those that by may use now.
func Exits(by authz.Actor, o *order.Order, kind order.CaseKind) []string {
	open := offers(by, subject{Order: o})
	return slices.DeleteFunc(slices.Clone(exits[kind]), func(name string) bool {
		return !slices.ContainsFunc(open, func(offer Offer) bool { return offer.Name == name && offer.Blocked == "" })
	})
}
