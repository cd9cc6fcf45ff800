package timeline

import (
	"strings"

	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

func title(l i18n.Locale, o *order.Order, e order.Event) string {
	d, key := e.Detail, "event."+strings.ReplaceAll(string(e.Kind), ".", "_")
	switch e.Kind {
	case order.OrderCreated:
		if d.OtherOrder != "" {
			key += "_replacing"
		}
	case order.PaymentStarted:
		return l.T(key, l.Method(d.Method))
	case order.PaymentPaid:
		if e.Source == order.FromQuery && o.ServiceID == "" {
			key += "_by_query"
		}
		return l.T(key, d.Money.String())
	case order.PaymentNotFound:
		if o.ServiceID != "" {
			key += "_proof"
		}
	case order.SubscriptionCancelAsked:
		key += "_" + d.When
	case order.SubscriptionCancelled, order.SubscriptionPlanBooked, order.SubscriptionPlanChanged, order.SubscriptionCharged:
		if d.Money.Minor > 0 {
			return l.T(key+"_sum", d.Money.String())
		}
	case order.PaymentRepeated, order.PaymentUnreadable:
		return l.T(key + "_" + string(e.Source))
	case order.PaymentMismatch:
		return l.T(key, l.T("mismatch."+d.Mismatch))
	case order.PaymentRefundedOutside, order.PaymentAttached, order.RefundStarted, order.RefundConfirmed, order.RefundRefused, order.RefundGivenUp:
		if e.Kind == order.RefundRefused && o.ServiceID != "" {
			key += "_unsent"
		}
		return l.T(key, d.Money.String())
	case order.DeliveryDone, order.DeliveryAttempted, order.DeliveryWithdrawn:
		if d.Delivery == order.Resource && e.Kind != order.DeliveryWithdrawn {
			return l.T(key + "_resource")
		}
		return l.T(key, l.Entitlement(o.Product, d.Delivery))
	case order.Compensated, order.Adjusted, order.GrantsTakenBack, order.GrantsRestored:
		return l.T(key, l.Value(d.Credits, d.Days))
	case order.CaseOpened:
		return l.T(key, l.T("case."+string(d.Case)))
	case order.CaseClosed:
		return l.T(key, l.T("case."+string(d.Case)), l.T("resolution."+string(d.Resolution)))
	case order.CaseAssigned:
		if d.Owner == e.Actor {
			key += "_self"
		}
		return l.T(key, l.T("case."+string(d.Case)), d.Owner)
	}
	if d.Action != "" {
		return l.T(key, l.Act(d))
	}
	return l.T(key)
}

func who(l i18n.Locale, e order.Event) string {
	var channel string
	switch e.Source {
	case order.FromStaff:
		return e.Actor
	case order.FromNotice, order.FromQuery, order.FromStart, order.FromClose, order.FromRefund, order.FromRefundQuery, order.FromProof:
		channel = l.T("source."+string(e.Source), l.T("provider."+e.Detail.Provider))
	default:
		channel = l.T("source." + string(e.Source))
	}
	if l.Has("actor." + e.Actor) {
		return channel + " · " + l.T("actor."+e.Actor)
	}
	if e.Actor != "" {
		return channel + " · " + strings.TrimPrefix(e.Actor, "key: ")
	}
	return channel
}
