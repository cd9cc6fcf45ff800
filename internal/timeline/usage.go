package timeline

import (
	"paydesk/internal/i18n"
	"paydesk/internal/search"
	"paydesk/internal/usage"
)

// UseReplies answers "where did my credits go?" from a user's use by model, the largest first.
func UseReplies(reader i18n.Locale, models []search.Use, balance int64) []Reply {
	var credits, calls int64
	for _, use := range models {
		credits, calls = credits+use.Credits, calls+use.Calls
	}
	key := "reply.use"
	if models[0].Model == "" {
		key += "_unnamed"
	}
	return replies(reader, func(l i18n.Locale) string {
		return l.T(key, l.T("grant.credits", credits), l.T("usage.calls_count", calls), models[0].Model, l.T("grant.credits", balance))
	})
}

// CallReplies says what one call cost.
func CallReplies(reader i18n.Locale, c usage.Call) []Reply {
	return replies(reader, func(l i18n.Locale) string {
		switch state := c.StateAt(l.Now); {
		case state == usage.Held:
			return l.T("reply.call_held", l.Moment(c.At), l.T("grant.credits", c.Held))
		case state != usage.Charged:
			return l.T("reply.call_free", l.Moment(c.At), l.T("grant.credits", c.Held))
		case c.BillingVersion == 0:
			return l.T("reply.call", l.Moment(c.At), l.T("grant.credits", c.Credits))
		}
		return l.T("reply.call", l.Moment(c.At), l.T("grant.credits", c.Credits)) + l.T("meta.space") + l.T("reply.call_tokens", c.InputTokens, c.OutputTokens, c.Model)
	})
}
