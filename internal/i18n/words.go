package i18n

import (
	"strings"

	"paydesk/internal/money"
	"paydesk/internal/order"
)

// Entitlement names one part of what a product gives: "1,000 credits".
func (l *Language) Entitlement(g order.Product, kind order.DeliveryKind) string {
	switch kind {
	case order.Credits:
		return l.T("grant.credits", g.Credits)
	case order.Membership:
		return l.T("grant.days", g.MembershipDays)
	default:
		return g.Name
	}
}

// Product says what a product costs and gives.
func (l *Language) Product(p order.Product) string {
	return p.Name + " · " + p.Amount.String() + " · " + l.Grants(p)
}

// Grants lists what a product gives.
func (l *Language) Grants(p order.Product) string {
	var parts []string
	for _, kind := range p.Kinds() {
		if p.Name = l.T("grant.webhook"); kind == order.Resource {
			p.Name = l.T("grant.resource", p.ServiceID)
		}
		parts = append(parts, l.Entitlement(p, kind))
	}
	return strings.Join(parts, " + ")
}

// Method names a way to pay: "Alipay, on a phone, Huabei in 3 instalments".
func (l *Language) Method(m order.Method) string {
	if m.Name == "" {
		return l.T("provider." + m.Provider)
	}
	name := l.T("method." + m.Provider + "_" + m.Name)
	if m.Instalments > 0 {
		return l.T("method.instalments", name, m.Instalments)
	}
	return name
}

// Value names credits, days of membership, or both.
func (l *Language) Value(credits int64, days int) string {
	switch {
	case days == 0:
		return l.T("grant.credits", credits)
	case credits == 0:
		return l.T("grant.days", days)
	}
	return l.T("grant.both", l.T("grant.credits", credits), l.T("grant.days", days))
}

// Act names a staff action, with its size if it has one: "Grant 500 credits", "Refund CNY 20.00".
func (l *Language) Act(d order.Detail) string {
	sized := "act." + d.Action
	switch {
	case d.Money.Minor > 0 && l.Has(sized):
		return l.T(sized, d.Money.String())
	case d.Credits+int64(d.Days) > 0 && l.Has(sized):
		return l.T(sized, l.Value(d.Credits, d.Days))
	}
	return l.T("action." + d.Action)
}

// Price is an amount as a buyer would write it.
func (l *Language) Price(amount money.Amount) string {
	if own := "price." + amount.Currency; l.Has(own) {
		return l.T(own, amount.Grouped())
	}
	return amount.String()
}

// Sums lists an amount for each currency.
func (l *Language) Sums(sums []money.Amount) string {
	texts := make([]string, len(sums))
	for i, sum := range sums {
		texts[i] = sum.String()
	}
	return strings.Join(texts, " + ")
}
