package i18n

import "paydesk/internal/order"

// Entitlement names one part of what a product gives: "1,000 credits".
func (l *Language) Entitlement(g order.Grants, kind order.DeliveryKind) string {
	switch kind {
	case order.Credits:
		return l.T("grant.credits", g.Credits)
	case order.Membership:
		return l.T("grant.days", g.MembershipDays)
	default:
		return l.T("grant.webhook")
	}
}

// Method names a way to pay: "Alipay, on a phone, Huabei × 3".
func (l *Language) Method(m order.Method) string {
	name := l.T("method." + m.Provider + "_" + m.Name)
	if m.Instalments > 0 {
		return l.T("method.instalments", name, m.Instalments)
	}
	return name
}

// Act names a staff action, with its size if it has one: "Grant 500 credits".
func (l *Language) Act(action string, credits int64) string {
	if credits > 0 {
		return l.T("action.grant_credits", credits)
	}
	return l.T("action." + action)
}
