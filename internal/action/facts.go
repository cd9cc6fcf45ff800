package action

import (
	"fmt"
	"strings"
)

// Facts are what a request rested on. One more poll, or one more failed attempt, changes none of them.
type Facts struct {
	// Paid is whether the order is paid, and Received the money that has arrived for it.
	Paid     bool  `json:"paid,omitempty"`
	Received int64 `json:"received,omitempty"`
	Refunded int64 `json:"refunded,omitempty"`
	// Owed lists the undelivered entitlements.
	Owed        string `json:"owed,omitempty"`
	Payments    int    `json:"payments,omitempty"`
	Compensated int64  `json:"compensated,omitempty"`
}

// changedSince names the first fact that differs from then, or is empty.
func (f Facts) changedSince(then Facts) string {
	switch {
	case f.Paid != then.Paid || f.Received != then.Received:
		return "money_arrived"
	case f.Refunded != then.Refunded:
		return "money_refunded"
	case f.Compensated != then.Compensated:
		return "compensated_since"
	case f.Owed != then.Owed:
		return "delivery_changed"
	case f != then:
		return "payment_started"
	}
	return ""
}

// objection names why a request can no longer run on the subject, or is empty.
func (def *definition) objection(s subject, r *Request) string {
	if def.restsOn == nil {
		return ""
	}
	if def.blocked != nil && def.blocked(s.Order) != "" {
		return def.blocked(s.Order)
	}
	return def.restsOn(s).changedSince(r.Facts)
}

// String is the subject for the audit log's before and after.
func (s subject) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "order=%s", s.State)
	for _, d := range s.Deliveries {
		fmt.Fprintf(&text, " %s=%s", d.Kind, d.State)
	}
	fmt.Fprintf(&text, " balance=%d", s.account.Credits)
	return text.String()
}
