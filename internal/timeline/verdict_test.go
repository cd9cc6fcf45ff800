package timeline

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"paydesk/internal/i18n"
	"paydesk/internal/inbox"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/provider"
	"paydesk/internal/subscription"
)

var now = time.Date(2027, 3, 31, 8, 0, 0, 0, time.UTC)

type change func(*History, *order.Order)

func state(s order.State, why order.Reason) change {
	return func(_ *History, o *order.Order) { o.State, o.Reason = s, why }
}

func payment(s order.PaymentState, edit func(*order.Payment)) change {
	return func(_ *History, o *order.Order) {
		p := order.Payment{No: "PM" + string(rune('1'+len(o.Payments))), State: s, Amount: 6800, Notices: 1}
		if edit != nil {
			edit(&p)
		}
		o.Payments = append(o.Payments, p)
	}
}

func delivery(s order.DeliveryState, lastError string) change {
	return func(_ *History, o *order.Order) {
		o.Deliveries = []order.Delivery{{Kind: order.Credits, State: s, LastError: lastError, NextAttemptAt: now}}
	}
}

func refund(paymentNo string, amount int64, s order.RefundState) change {
	return func(_ *History, o *order.Order) {
		o.Refunds = append(o.Refunds, order.Refund{No: "RF1", PaymentNo: paymentNo, Amount: amount, State: s, Code: "ACQ.SELLER_BALANCE_NOT_ENOUGH"})
	}
}

func open(kind order.CaseKind) change {
	return func(_ *History, o *order.Order) { o.Cases = append(o.Cases, order.Case{ID: 7, Kind: kind}) }
}

func bought(edit func(*order.Payment)) change {
	return func(h *History, o *order.Order) {
		o.State, o.PaidBy = order.Paid, "PM1"
		payment(order.PaymentSucceeded, edit)(h, o)
		delivery(order.Delivered, "")(h, o)
	}
}

var (
	paid      = bought(nil)
	arrived   = payment(order.PaymentSucceeded, nil)
	watching  = payment(order.PaymentProcessing, func(p *order.Payment) { p.NextQueryAt = now })
	noNotice  = bought(func(p *order.Payment) { p.Notices = 0 })
	linkPaid  = func(h *History, _ *order.Order) { h.Others = []*order.Order{{}}; paid(h, h.Others[0]) }
	badNotice = func(h *History, _ *order.Order) { h.Rejections = []inbox.Rejection{{Reason: "bad_signature"}} }
)

func subscribed(h *History, o *order.Order) {
	o.SubscriptionNo, h.Subscription = "SB1", &subscription.Subscription{State: provider.Active, Product: o.Product, Price: 6800, PeriodEnd: now}
}

func billed(_ *History, o *order.Order) { o.ServiceID = "service" }

func resource(collectedAt time.Time) change {
	return func(_ *History, o *order.Order) {
		o.Deliveries = []order.Delivery{{Kind: order.Resource, State: order.DeliveryFailed, LastError: "busy", CollectedAt: collectedAt}}
	}
}

// Each example gives the rule's action, and words that its English verdict and reply must hold.
var examples = map[string]struct {
	given               []change
	action, says, reply string
}{
	"not_started":        {nil, "", "closes at 2027-03-31 08:00:00 UTC", "not received a payment"},
	"declined":           {[]change{state(order.Failed, "")}, "", "can try again", "can still pay"},
	"expired":            {[]change{state(order.Closed, order.Expired)}, "reissue", "No money arrived", "order again"},
	"cancelled":          {[]change{state(order.Closed, order.Cancelled), watching}, "", "Next query at", "closed without a payment"},
	"replaced":           {[]change{state(order.Closed, order.Expired), func(h *History, o *order.Order) { o.ReplacedBy, h.PayLink = "NEW", "https://pay" }}, "", "Order NEW takes", "pay here: https://pay"},
	"mismatch_unpaid":    {[]change{state(order.Closed, order.Expired), open(order.CaseMismatch)}, "/cases/7dismiss", "ended unpaid", "checking"},
	"duplicate_refunded": {[]change{state(order.Closed, order.Refunded), arrived, refund("PM1", 6800, order.RefundSucceeded), linkPaid}, "", "u1 keeps", "You keep"},
	"superseded":         {[]change{state(order.Closed, order.Superseded)}, "", "linked order", "not charged for this one"},

	"confirming":      {[]change{state(order.Paying, ""), watching}, "requery", "must not pay again. Next query at", "don't pay again"},
	"notice_rejected": {[]change{state(order.Paying, ""), watching, badNotice}, "requery", "its signature does not match", "don't pay again"},
	"query_failing": {[]change{state(order.Review, order.Overdue), payment(order.PaymentUnknown, func(p *order.Payment) { p.Unknowns = 24 })},
		"requery", "No automatic attempts are left", "don't pay again"},
	"mismatch": {[]change{state(order.Paying, ""), watching, open(order.CaseMismatch)}, "requery", "nothing was delivered", "don't pay again"},

	"delivering":         {[]change{paid, delivery(order.DeliveryPending, "")}, "", "delivery to u1 is queued", "don't pay again"},
	"delivery_failed":    {[]change{paid, delivery(order.DeliveryFailed, "HTTP 503")}, "retry-fulfillment", "Next automatic attempt at", "Delivery is delayed"},
	"delivery_cancelled": {[]change{paid, delivery(order.DeliveryCancelled, "")}, "", "is cancelled", "could not deliver"},

	"delivered":                  {[]change{paid}, "", "delivered to u1", "account u1"},
	"delivered_no_notice":        {[]change{noNotice}, "", "notice never came", "account u1"},
	"delivered_notice_rejected":  {[]change{noNotice, badNotice}, "", "its signature does not match", "account u1"},
	"delivered_repeated_notices": {[]change{bought(func(p *order.Payment) { p.Notices = 5 })}, "", "5 notices of one charge", "charged once"},
	"delivered_mismatch":         {[]change{paid, open(order.CaseMismatch)}, "requery", "Do not promise a single charge", "We are checking"},
	"delivered_late":             {[]change{paid, state(order.Paid, order.Late)}, "", "a query confirmed it", "account u1"},
	"delivered_settled":          {[]change{paid, state(order.Paid, order.Settled)}, "", "a lead approved", "account u1"},

	"subscription_charge": {[]change{paid, subscribed}, "", "renews for CNY 68.00 around", "one period of your"},
	"plan_changed":        {[]change{paid, subscribed, open(order.CasePlanChanged)}, "/cases/7dismiss", "staff decide", "change of your"},
	"plan_change_paid":    {[]change{paid, subscribed, func(_ *History, o *order.Order) { o.Deliveries = nil }}, "", "dealt with it", "change of your"},

	"agent_unpaid":      {[]change{billed, state(order.Closed, order.Expired)}, "", "honoured even after expiry", "don't pay again"},
	"proof_unknown":     {[]change{billed, state(order.Paying, ""), payment(order.PaymentProcessing, func(p *order.Payment) { p.Proof = "x" })}, "requery", "no new bill", "don't pay again"},
	"agent_uncollected": {[]change{billed, paid, resource(time.Time{})}, "", "has not repeated", "same proof"},
	"agent_unconfirmed": {[]change{billed, paid, resource(now)}, "retry-fulfillment", "Only the confirmation", "charged once"},
	"agent_served":      {[]change{billed, paid}, "", "accepted once", "charged once"},
	"refund_by_hand":    {[]change{billed, paid, refund("PM1", 2000, order.RefundFailed), open(order.CaseRefundFailed)}, "/cases/7dismiss", "documents no refund", "contact you"},

	"paid_elsewhere": {[]change{paid, func(_ *History, o *order.Order) { o.Deliveries = nil }}, "", "old system", "received your payment"},
	"bill_differs":   {[]change{paid, open(order.CaseBillDiffers)}, "/cases/7dismiss", "bill", "checking"},

	"paid_late":         {[]change{state(order.Review, order.PaidLate), arrived}, "requery", "once a query agrees", "don't pay again"},
	"paid_after_cancel": {[]change{state(order.Review, order.PaidAfterCancel), arrived}, "settle", "until staff act", "or your money back"},
	"wrong_amount": {[]change{state(order.Review, order.Mismatched), payment(order.PaymentSucceeded, func(p *order.Payment) { p.Amount = 680 })},
		"settle", "CNY 6.80 arrived for an order of CNY 68.00", "checking"},
	"written_off": {[]change{state(order.Closed, order.WrittenOff), arrived}, "", "dismissed", "separately"},

	"paid_twice":        {[]change{paid, arrived, open(order.CasePaidTwice)}, "refund", "CNY 68.00 is owed back", "the extra CNY 68.00"},
	"chain_paid":        {[]change{state(order.Review, order.ChainPaid), arrived, linkPaid}, "settle", "bought nothing", "the extra CNY 68.00"},
	"unspent_in_review": {[]change{state(order.Review, order.ChainPaid), arrived}, "settle", "CNY 68.00 is held", "checking"},
	"unspent":           {[]change{paid, arrived, refund("PM1", 6800, order.RefundSucceeded), open(order.CasePaidTwice)}, "refund", "CNY 68.00 is held", "checking"},
	"paid_twice_elsewhere": {[]change{paid, func(h *History, _ *order.Order) { h.Others = []*order.Order{{No: "OLD", Reason: order.ChainPaid}} }},
		"/orders/OLDsettle", "linked order OLD", "the extra CNY 68.00"},
	"bought_twice": {[]change{paid, func(h *History, _ *order.Order) {
		h.Twins = []*order.Order{{No: "SETTLED", Reason: order.Settled}, {No: "TWIN"}}
	}}, "", "order TWIN", "both were delivered"},

	"refund_pending":  {[]change{paid, refund("PM1", 2000, order.RefundPending)}, "", "CNY 20.00 is approved", "started a refund of CNY 20.00"},
	"refund_unknown":  {[]change{paid, refund("PM1", 2000, order.RefundUnknown)}, "requery", "Do not refund it again", "started a refund of CNY 20.00"},
	"refund_failed":   {[]change{paid, refund("PM1", 2000, order.RefundFailed), open(order.CaseRefundFailed)}, "refund", "short of funds", "did not go through"},
	"partly_refunded": {[]change{paid, refund("PM1", 2000, order.RefundSucceeded)}, "", "CNY 20.00 has since gone back", "refunded CNY 20.00"},
	"refunded":        {[]change{paid, refund("PM1", 6800, order.RefundSucceeded)}, "", "all CNY 68.00", "refunded CNY 68.00"},
	"extra_refunded":  {[]change{paid, arrived, refund("PM2", 6800, order.RefundSucceeded)}, "", "u1 has the product", "You keep"},
	"refunded_outside": {[]change{bought(func(p *order.Payment) { p.Outside = 2000 }), open(order.CaseRefundedOutside)},
		"/cases/7dismiss", "CNY 20.00 of CNY 68.00", "refunded CNY 20.00"},
}

var internal = regexp.MustCompile(`PM\d|RF\d|ACQ|HTTP|[a-z]_[a-z]|review|webhook|待核验|%|⟦`)

func TestEveryRule(t *testing.T) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			c, tested := examples[r.name]
			if !tested {
				t.Fatal("the rule has no example")
			}
			h := History{Order: &order.Order{No: "A1", UserID: "u1", State: order.Created, ExpiresAt: now,
				Product: order.Product{Name: "Pack", Amount: money.Amount{Minor: 6800, Currency: "CNY"}}}}
			for _, apply := range c.given {
				apply(&h, h.Order)
			}
			for _, language := range i18n.Languages {
				v := h.Judge(i18n.Locale{Language: language, Zone: time.UTC, Now: now}, nil)
				text, reply := v.Headline+" "+v.Detail+" "+v.Next, v.Replies[0]
				if v.Rule != r.name || v.Elsewhere+v.Action != c.action || strings.ContainsAny(text, "%⟦") {
					t.Errorf("%+v", v)
				}
				if len(v.Replies) != 2 || reply.Language != language.Tag || !strings.Contains(reply.Text, "A1") || internal.MatchString(reply.Text) {
					t.Errorf("the reply is not for a buyer: %+v", v.Replies)
				}
				if language == i18n.English && (!strings.Contains(text, c.says) || !strings.Contains(reply.Text, c.reply)) {
					t.Errorf("%s\n%s", text, reply.Text)
				}
			}
		})
	}
}

func TestVerdictPointsToItsEvents(t *testing.T) {
	h := History{Order: &order.Order{}}
	paid(&h, h.Order)
	for id, kind := range []order.EventKind{order.DeliveryDone, order.PaymentRepeated, order.PaymentPaid, order.OrderCreated} {
		h.Events = append(h.Events, order.Event{ID: int64(9 - id), Kind: kind})
	}
	l := i18n.Locale{Language: i18n.English, Zone: time.UTC}
	if support := h.Judge(l, h.Entries(l)).Support; len(support) != 2 || support[0].Anchor != "e7" || support[1].Anchor != "e9" {
		t.Errorf("%+v", support)
	}
}
