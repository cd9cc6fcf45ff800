package action

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"paydesk/internal/audit"
	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

var putProduct = change(definition{
	name: audit.PutProduct,
	setting: &setting{
		target: field("sku"),
		read: func(ctx context.Context, db postgres.Reader, sku string) (s standing, err error) {
			if s.product, err = catalog.Find(ctx, db, sku); s.product.Version > 0 {
				s.state, s.revision = postgres.JSON(s.product), s.product.Version
			}
			return s, err
		},
	},
	fields: func(l i18n.Locale, s subject) []Field {
		p, price := s.setting.product, ""
		if p.Minor > 0 {
			price = p.Decimal()
		}
		return []Field{
			{Name: "sku", Default: s.target}, {Name: "name", Default: p.Name}, {Name: "price", Default: price}, {Name: "currency", Default: cmp.Or(p.Currency, "CNY")},
			{Name: "credits", Default: blankIfZero(p.Credits), Optional: true}, {Name: "days", Default: blankIfZero(int64(p.MembershipDays)), Optional: true},
			{Name: "service_id", Default: p.ServiceID, Optional: true}, yesOrNo(l, "webhook", p.Webhook),
		}
	},
	parse: parseProduct,
	effects: func(l i18n.Locale, s subject, p Params) (effects []string) {
		if now := s.setting.product; now.Version > 0 {
			effects = append(effects, l.T("effect.now", l.Product(now)))
		}
		if p.Product.Version > 0 {
			effects = append(effects, l.T("effect.becomes", l.Product(p.Product)))
		}
		return append(effects, l.T("effect.put-product"))
	},
}, func(s subject, p Params) bool {
	return p.Product.Amount != s.setting.product.Amount || p.Product.Grants != s.setting.product.Grants || s.setting.product.Version == 0
}, func(_ context.Context, tx *postgres.Tx, _ subject, r *Request) error {
	catalog.Add(tx, r.Params.Product)
	return nil
})

func parseProduct(s subject, in Input) (Params, error) {
	currency := strings.ToUpper(in.text("currency"))
	price, priceErr := money.ParseTyped(in.text("price"), currency)
	if !money.Known(currency) {
		priceErr = fault.Field("currency", "currency", postgres.Excerpt(currency, 20))
	} else if priceErr != nil || price.Minor == 0 || price.Minor > catalog.MaxAmount {
		priceErr = fault.Field("price", "amount", postgres.Excerpt(in.text("price"), 40), money.Amount{Minor: 1990, Currency: currency}.Decimal())
	}
	credits, creditsErr := in.number("credits", 0, catalog.MaxCredits)
	days, daysErr := in.number("days", 0, catalog.MaxDays)
	webhook, webhookErr := in.choice("webhook", "no", "yes")
	p := order.Product{
		SKU: s.target, Version: s.setting.product.Version, Name: in.text("name"), Amount: price,
		Grants: order.Grants{Credits: credits, MembershipDays: int(days), Webhook: webhook == "yes", ServiceID: in.text("service_id")},
	}
	if err := cmp.Or(catalog.CheckIdentifier("sku", p.SKU), priceErr, creditsErr, daysErr, webhookErr, catalog.Check(p)); err != nil {
		return Params{}, err
	}
	if p == s.setting.product {
		return Params{Product: p}, fault.New(fault.Invalid, "unchanged")
	}
	p.Version++
	return Params{Product: p}, nil
}

func blankIfZero(n int64) string { return when(n != 0, strconv.FormatInt(n, 10)) }

// yesOrNo is a choice whose default is how things stand.
func yesOrNo(l i18n.Locale, name string, now bool) Field {
	field := choice(l, name, "no", "yes")
	if now {
		slices.Reverse(field.Options)
	}
	return field
}
