package action

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
)

// InWords puts an audit entry's before or after into the reader's language. What it does not know stays as it is.
func InWords(l i18n.Locale, action, state string) (lines []string) {
	var product order.Product
	var rules Rules
	switch {
	case action == audit.PutProduct && json.Unmarshal([]byte(state), &product) == nil:
		return []string{l.Product(product)}
	case action == setRules.name && json.Unmarshal([]byte(state), &rules) == nil:
		return rules.Lines(l.Language)
	}
	for fact := range strings.FieldsSeq(state) {
		line := factInWords(l, fact)
		if line == "" {
			return []string{state}
		}
		lines = append(lines, line)
	}
	return lines
}

// sectionOf says where the words for a fact's values are.
var sectionOf = map[string]string{
	"order": "state", string(order.Credits): "delivery", string(order.Membership): "delivery", string(order.Webhook): "delivery", string(order.Resource): "delivery",
	"subscription": "subscription_state", "ends": "ends", "role": "role", "status": "member", "second_factor": "switch",
}

func factInWords(l i18n.Locale, fact string) string {
	name, value, _ := strings.Cut(fact, "=")
	credits, _ := strconv.ParseInt(value, 10, 64)
	until, _ := time.Parse(time.RFC3339, value)
	switch word := sectionOf[name] + "." + value; {
	case name == "balance":
		return l.T("fact.balance", credits)
	case name == "member_until":
		return l.T("fact.member_until", l.Time(until))
	case l.Has(word):
		return l.T("fact."+name, l.T(word))
	case l.Has("refund." + value):
		return l.T("fact.refund", name, l.T("refund."+value))
	}
	return ""
}
