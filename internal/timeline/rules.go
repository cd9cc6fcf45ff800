package timeline

import (
	"slices"

	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

type rule struct {
	name    string
	tone    Tone
	applies func(History) bool
	// reply names the message for the buyer, who need not hear of every distinction.
	reply  string
	action string
	// target is the page that the action belongs to, if not the order's own.
	target  func(History) string
	support []order.EventKind
	// sum and words fill in the messages, for the rules that need them.
	sum   func(*order.Order) int64
	words func(History, i18n.Locale) string
}

var (
	paidEvents = []order.EventKind{
		order.PaymentPaid, order.PaymentConfirmed, order.PaymentUnconfirmed, order.PaymentPaidTwice, order.PaymentPaidAfterCancel,
		order.PaymentPaidRefunded, order.OrderReleased, order.PaymentAttached,
	}
	deliveredEvents = with(paidEvents, order.DeliveryDone)
	unpaidEvents    = []order.EventKind{order.PaymentNotFound, order.PaymentWaiting, order.PaymentSent, order.PaymentEnded, order.PaymentDeclined}
	refundEvents    = []order.EventKind{order.RefundStarted, order.RefundConfirmed, order.RefundUnreadable, order.RefundRefused}
)

func with(kinds []order.EventKind, more ...order.EventKind) []order.EventKind {
	return slices.Concat(kinds, more)
}

// rules are tried in order: what needs someone comes before what is finished. The last takes any order that is left.
var rules = []rule{
	{name: "refund_unknown", tone: Warn, applies: refundIn(order.RefundUnknown), reply: "refund_under_way", action: "requery",
		support: refundEvents, sum: newestRefund(order.RefundUnknown)},
	{name: "refund_pending", tone: Warn, applies: refundIn(order.RefundPending), reply: "refund_under_way",
		support: refundEvents, sum: newestRefund(order.RefundPending)},
	{name: "refund_by_hand", tone: Warn, applies: both(byAgent, hasCase(order.CaseRefundFailed)), reply: "refund_by_hand", action: "dismiss",
		target: caseOf(order.CaseRefundFailed), support: refundEvents, sum: newestRefund(order.RefundFailed)},
	{name: "refund_failed", tone: Bad, applies: hasCase(order.CaseRefundFailed), reply: "refund_failed", action: "refund",
		support: refundEvents, sum: newestRefund(order.RefundFailed), words: refundCode},

	{name: "agent_uncollected", tone: Warn, applies: func(h History) bool { return h.Order.Uncollected() }, reply: "agent_retry", support: paidEvents},
	{name: "agent_unconfirmed", tone: Warn, applies: anyDelivery(func(d order.Delivery) bool { return d.Kind == order.Resource && failing(d) }), reply: "agent_served",
		action: "retry-fulfillment", support: with(paidEvents, order.DeliveryCollected, order.DeliveryAttempted)},
	{name: "delivery_failed", tone: Bad, applies: anyDelivery(failing), reply: "undelivered", action: "retry-fulfillment",
		support: with(paidEvents, order.DeliveryAttempted)},
	{name: "delivering", tone: Warn, applies: anyDelivery(order.Delivery.Owed), reply: "undelivered", support: paidEvents},

	{name: "paid_twice", tone: Warn, applies: both(hasProduct, hasCase(order.CasePaidTwice)), reply: "paid_twice", action: "refund",
		support: deliveredEvents, sum: (*order.Order).Extra},
	{name: "paid_twice_elsewhere", tone: Warn, applies: both(hasProduct, func(h History) bool { return h.heldLink() != nil }),
		reply: "paid_twice", action: "settle", target: func(h History) string { return "/orders/" + h.heldLink().No },
		support: deliveredEvents, words: func(h History, _ i18n.Locale) string { return h.heldLink().No }},
	{name: "chain_paid", tone: Warn, applies: both(because(order.ChainPaid), linkKept), reply: "paid_twice", action: "settle",
		support: with(paidEvents, order.OrderReissued), sum: (*order.Order).Held},
	{name: "paid_after_cancel", tone: Warn, applies: because(order.PaidAfterCancel), reply: "paid_after_cancel", action: "settle",
		support: with(paidEvents, order.OrderCancelled, order.OrderSuperseded), sum: (*order.Order).Held},
	{name: "paid_late", tone: Warn, applies: because(order.PaidLate), reply: "confirming", action: "requery",
		support: with(paidEvents, order.OrderExpired, order.PaymentEnded, order.PaymentUnreadable)},
	{name: "wrong_amount", tone: Warn, applies: both(because(order.Mismatched), func(h History) bool { return h.Order.Held() > 0 }),
		reply: "checking", action: "settle", support: with(paidEvents, order.PaymentMismatch), sum: (*order.Order).Held},

	{name: "unspent_in_review", tone: Warn, applies: because(order.ChainPaid), reply: "checking", action: "settle", support: paidEvents, sum: (*order.Order).Held},
	{name: "unspent", tone: Warn, applies: both(hasCase(order.CasePaidTwice, order.CaseMismatch), func(h History) bool { return h.Order.Extra() > 0 }),
		reply: "checking", action: "refund", support: with(paidEvents, order.PaymentMismatch), sum: (*order.Order).Extra},

	{name: "bill_differs", tone: Warn, applies: hasCase(order.CaseBillDiffers), reply: "checking", action: "dismiss", target: caseOf(order.CaseBillDiffers),
		support: with(paidEvents, order.CaseOpened)},
	{name: "refunded_outside", tone: Warn, applies: both(hasCase(order.CaseRefundedOutside), anyRefunded), reply: "refunded", action: "dismiss",
		target:  caseOf(order.CaseRefundedOutside),
		support: with(paidEvents, order.PaymentRefundedOutside), sum: refunded},
	{name: "plan_changed", tone: Warn, applies: hasCase(order.CasePlanChanged), reply: "plan_changed", action: "dismiss", target: caseOf(order.CasePlanChanged), support: paidEvents},
	{name: "written_off", tone: Plain, applies: both(because(order.WrittenOff), func(h History) bool { return h.Order.Held() > 0 }), reply: "handled",
		support: with(paidEvents, order.OrderWrittenOff), sum: (*order.Order).Held},
	{name: "duplicate_refunded", tone: Good, applies: both(because(order.Refunded), linkKept), reply: "extra_refunded",
		support: with(refundEvents, order.PaymentPaidTwice), sum: refunded},
	{name: "refunded", tone: Good, applies: both(anyRefunded, func(h History) bool { return h.Order.Held() == 0 }), reply: "refunded",
		support: with(refundEvents, order.PaymentRefundedOutside), sum: refunded},
	{name: "delivery_cancelled", tone: Plain, applies: anyDelivery(func(d order.Delivery) bool { return d.State == order.DeliveryCancelled }),
		reply: "delivery_cancelled", support: with(paidEvents, order.DeliveryWithdrawn, order.Compensated)},
	{name: "extra_refunded", tone: Good, applies: both(anyRefunded, boughtWhole), reply: "extra_refunded", support: with(refundEvents, order.PaymentPaidTwice), sum: refunded},
	{name: "partly_refunded", tone: Good, applies: anyRefunded, reply: "refunded", support: with(refundEvents, order.PaymentRefundedOutside), sum: refunded},

	{name: "delivered_mismatch", tone: Warn, applies: both(inState(order.Paid), hasCase(order.CaseMismatch)), reply: "checking", action: "requery",
		support: with(deliveredEvents, order.PaymentMismatch), words: whyMismatched},
	{name: "agent_served", tone: Good, applies: both(inState(order.Paid), byAgent), reply: "agent_served", support: with(deliveredEvents, order.DeliveryCollected)},
	{name: "plan_change_paid", tone: Good, applies: both(charged, func(h History) bool { return len(h.Order.Deliveries) == 0 }), reply: "plan_changed", support: paidEvents},
	{name: "subscription_charge", tone: Good, applies: charged, reply: "subscription_charge", support: deliveredEvents},
	{name: "paid_elsewhere", tone: Good, applies: both(inState(order.Paid), func(h History) bool { return len(h.Order.Deliveries) == 0 }), reply: "paid_elsewhere",
		support: with(paidEvents, order.OrderImported)},
	{name: "bought_twice", tone: Warn, applies: boughtTwice, reply: "bought_twice", support: deliveredEvents,
		words: func(h History, _ i18n.Locale) string { return h.twin().No }},
	{name: "delivered_late", tone: Good, applies: because(order.Late), reply: "delivered", support: deliveredEvents},
	{name: "delivered_settled", tone: Good, applies: because(order.Settled), reply: "delivered", support: deliveredEvents,
		sum: func(o *order.Order) int64 { return o.Payment(o.PaidBy).Amount }},
	{name: "delivered_notice_rejected", tone: Good, applies: both(notices(0, 0), rejected), reply: "delivered",
		support: with(deliveredEvents, noticeRejected), words: whyRejected},
	{name: "delivered_no_notice", tone: Good, applies: notices(0, 0), reply: "delivered", support: deliveredEvents},
	{name: "delivered_repeated_notices", tone: Good, applies: notices(2, 1<<31), reply: "charged_once", support: with(deliveredEvents, order.PaymentRepeated),
		words: func(h History, l i18n.Locale) string { return l.Number(int64(h.Order.Payment(h.Order.PaidBy).Notices)) }},
	{name: "delivered", tone: Good, applies: inState(order.Paid), reply: "delivered", support: deliveredEvents},

	{name: "mismatch_unpaid", tone: Warn, applies: both(hasCase(order.CaseMismatch), func(h History) bool { return !live(h) }), reply: "checking",
		action: "dismiss", target: caseOf(order.CaseMismatch), support: with(unpaidEvents, order.PaymentMismatch), words: whyMismatched},
	{name: "mismatch", tone: Warn, applies: hasCase(order.CaseMismatch), reply: "checking", action: "requery",
		support: []order.EventKind{order.PaymentMismatch}, words: whyMismatched},
	{name: "proof_unknown", tone: Warn, applies: func(h History) bool { return h.Order.Unverified() != nil }, reply: "confirming", action: "requery",
		support: []order.EventKind{order.BuyerPresented, order.PaymentUnreadable}},
	{name: "agent_unpaid", tone: Plain, applies: byAgent, reply: "agent_unpaid", support: with(unpaidEvents, order.PaymentStarted)},
	{name: "notice_rejected", tone: Warn, applies: both(rejected, live), reply: "confirming", action: "requery",
		support: with(unpaidEvents, noticeRejected, order.PaymentUnreadable), words: whyRejected},
	{name: "query_failing", tone: Warn, applies: func(h History) bool { return queryFailing(h) || (h.Outage && awaited(h)) }, reply: "confirming", action: "requery", support: []order.EventKind{order.PaymentUnreadable}},
	{name: "confirming", tone: Warn, applies: awaited, reply: "confirming", action: "requery", support: with(unpaidEvents, order.PaymentStarted)},

	{name: "declined", tone: Bad, applies: inState(order.Failed), reply: "not_paid", support: unpaidEvents},
	{name: "replaced", tone: Plain, applies: replaced, reply: "replaced", support: with(unpaidEvents, order.OrderExpired, order.OrderReissued),
		words: func(h History, _ i18n.Locale) string { return h.Order.ReplacedBy }},
	{name: "expired", tone: Plain, applies: because(order.Expired), reply: "closed_unpaid", action: "reissue", support: with(unpaidEvents, order.OrderExpired, order.OrderReissued)},
	{name: "superseded", tone: Plain, applies: because(order.Superseded), reply: "superseded", support: []order.EventKind{order.OrderSuperseded}},
	{name: "cancelled", tone: Plain, applies: inState(order.Closed), reply: "closed_unpaid", support: with(unpaidEvents, order.OrderCancelled, order.OrderWrittenOff)},
	{name: "not_started", tone: Plain, applies: func(History) bool { return true }, reply: "not_paid", support: []order.EventKind{order.OrderCreated}},
}
