package staff

import (
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/order"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
)

func userURL(userID string) string { return "/users/" + url.PathEscape(userID) }

type ordersView struct {
	*visit
	Filter search.Filter
	States []order.State
	Lines  []search.Row
	Next   string
}

// Exports is empty for a reader who may not export.
func (o ordersView) Exports() []Link {
	if !o.Me.Can(authz.ExportOrders) {
		return nil
	}
	return o.exports("/exports/orders")
}

func (v *visit) orderFilter() search.Filter {
	get := web.Filters(v.r)
	return search.Filter{
		State: order.State(get("state")), UserID: get("user"), From: get("from"), To: get("to"), WithCase: get("case") != "",
		Amount: get("amount"), Around: get("around"), Provider: get("provider"), Cause: get("cause"),
		Signal: get("signal"), Since: get("since"), Until: get("until"), Incident: number(get("incident")),
	}
}

// Narrowed says in words what the link from another page has added to the filter.
func (v *visit) Narrowed() (parts []string) {
	f := v.orderFilter()
	if f.Incident != 0 {
		parts = append(parts, v.L.T("incident.number", fmt.Sprint(f.Incident)))
	}
	for _, key := range []string{"provider." + f.Provider, "cause." + f.Cause, "signal." + f.Signal} {
		if v.L.Has(key) {
			parts = append(parts, v.L.T(key))
		}
	}
	since, _ := period.Moment("since", f.Since, v.L.Zone)
	if until, _ := period.Moment("until", f.Until, v.L.Zone); !since.IsZero() {
		parts = append(parts, v.L.Time(since)+" – "+v.L.Time(until))
	}
	return parts
}

// Kept are the filters that the list's form has no field for.
func (o ordersView) Kept() url.Values {
	kept := o.r.URL.Query()
	maps.DeleteFunc(kept, func(name string, _ []string) bool {
		return !slices.Contains([]string{"state", "provider", "cause", "signal", "since", "until", "incident"}, name)
	})
	return kept
}

// WithQuery is a path with this page's filters.
func (v *visit) WithQuery(path string) string {
	return strings.TrimSuffix(path+"?"+v.filters().Encode(), "?")
}

func (v *visit) filters() url.Values {
	query := v.r.URL.Query()
	query.Del("before")
	query.Del("lang")
	return query
}

func (c *Console) exportOrders(v *visit) error {
	return v.export("orders", func(format export.Format, out io.Writer) error {
		return search.Export(v.ctx(), c.DB, v.Me.Actor, v.orderFilter(), v.L.Zone, format, out)
	})
}

func (c *Console) orders(v *visit) error {
	filter := v.orderFilter()
	page, err := search.Orders(v.ctx(), c.DB, v.Me.Actor, filter, v.L.Zone, v.cursor())
	if err := v.show(err, fault.Invalid); err != nil {
		return err
	}
	return v.render("orders", ordersView{visit: v, Filter: filter, States: order.States, Lines: page.Rows, Next: page.Next})
}

type searchView struct {
	*visit
	search.Results
	Lines []search.Row
}

func (c *Console) search(v *visit) error {
	text := v.r.URL.Query().Get("q")
	found, err := search.Find(v.ctx(), c.DB, v.Me.Actor, text, v.L.Now.In(v.L.Zone))
	if err := v.show(err, fault.Invalid); err != nil {
		return err
	}
	switch {
	case found.Filter != nil:
		f := found.Filter
		query := url.Values{"amount": {f.Amount}, "around": {f.Around}, "from": {f.From}, "to": {f.To}}
		maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
		return v.redirect("/orders?" + query.Encode())
	case found.Count() == 1 && len(found.Unmatched) == 1:
		return v.redirect(fmt.Sprintf("/cases/%d", found.Unmatched[0].ID))
	case found.Count() == 1 && len(found.Orders) == 1 && !found.ByPrefix:
		return v.redirect("/orders/" + found.Orders[0].No)
	case found.Count() == 1 && len(found.Subscriptions) == 1:
		return v.redirect("/subscriptions/" + found.Subscriptions[0].No)
	case found.Count() == 1 && len(found.Calls) == 1:
		return v.redirect(found.Calls[0].Path())
	case found.Count() == 1 && len(found.Users) == 1:
		return v.redirect(userURL(found.Users[0]))
	}
	v.Search = postgres.Excerpt(text, 4*search.MaxText)
	return v.render("search", searchView{visit: v, Results: found, Lines: found.Orders})
}
