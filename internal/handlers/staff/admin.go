package staff

import (
	"paydesk/internal/action"
	"paydesk/internal/apikey"
	"paydesk/internal/catalog"
	"paydesk/internal/handlers/web"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
)

// adminView is one of the tabs. Each fills in its own part.
type adminView struct {
	*visit
	Members  []staff.Member
	Keys     []apikey.Key
	Products postgres.Page[order.Product]
	Terms    catalog.Terms
	Rules    action.Rules
}

func (a adminView) Tabs() []Link {
	return a.tabs("/admin", "admin.staff", "/admin/keys", "admin.keys", "/admin/products", "admin.products", "/admin/prices", "admin.prices", "/admin/rules", "admin.rules")
}

func (a adminView) renderUnless(err error, page string) error {
	if err != nil {
		return err
	}
	return a.render(page, a)
}

func (c *Console) adminStaff(v *visit) error {
	members, err := c.Directory.List(v.ctx(), v.Me.Actor)
	return adminView{visit: v, Members: members}.renderUnless(err, "admin-staff")
}

func (c *Console) adminKeys(v *visit) error {
	keys, err := apikey.List(v.ctx(), c.DB, v.Me.Actor)
	return adminView{visit: v, Keys: keys}.renderUnless(err, "admin-keys")
}

func (c *Console) adminProducts(v *visit) error {
	products, err := catalog.List(v.ctx(), c.DB, v.Me.Actor, web.Filters(v.r)("before"))
	return adminView{visit: v, Products: products}.renderUnless(err, "admin-products")
}

func (c *Console) adminPrices(v *visit) error {
	terms, err := catalog.ReadTerms(v.ctx(), c.DB, v.Me.Actor)
	return adminView{visit: v, Terms: terms}.renderUnless(err, "admin-prices")
}

func (c *Console) adminRules(v *visit) error {
	rules, err := c.Actions.Rules(v.ctx(), v.Me.Actor)
	return adminView{visit: v, Rules: rules}.renderUnless(err, "admin-rules")
}
