package staff

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/handlers/web"
	"paydesk/internal/health"
	"paydesk/internal/webhook"
)

// Banners are the alerts that are firing, for whoever works on orders. The health page has its own place for those of providers.
func (v *visit) Banners() (banners []Link) {
	for _, a := range v.Me.Alerts {
		banner := Link{Label: health.Describe(v.L.Language, a)}
		if a.UserID != "" {
			banner.Path = userURL(a.UserID)
		} else if v.MayReadHealth() {
			banner.Path = "/health"
		}
		if v.Me.Can(authz.ReadOrders) && (a.UserID != "" || v.r.URL.Path != "/health") {
			banners = append(banners, banner)
		}
	}
	return banners
}

type healthPage struct{ *visit }

func (h healthPage) Tabs() []Link {
	return h.tabs("/health", "health.now", "/health/alerts", "health.alerts", "/health/troubled", "health.troubled")
}

// ordersWith lists the orders for which a signal was counted.
func ordersWith(signal, provider string, since, until time.Time) string {
	query := url.Values{"signal": {signal}, "since": {since.UTC().Format(time.RFC3339)}, "until": {until.UTC().Format(time.RFC3339)}}
	if provider != "" {
		query.Set("provider", provider)
	}
	return "/orders?" + query.Encode()
}

type healthView struct {
	healthPage
	health.Board
	Span  string
	Spans []health.Span
}

// side is one answer to "where is the trouble?".
type side struct {
	Name, Tone string
	// Troubles is empty if all is well there, and Calm then says how we know.
	Troubles []string
	Calm     string
}

func (h healthView) Sides() any {
	l := h.L
	at := func(s health.Side, calm string, troubles []string) side {
		for _, a := range h.FiringAt(s) {
			troubles = append(troubles, health.Describe(l.Language, a))
		}
		if troubles != nil {
			return side{Name: string(s), Tone: "bad", Troubles: troubles}
		}
		return side{Name: string(s), Tone: "good", Calm: calm}
	}
	var theirs, ours []string
	for _, p := range h.Providers {
		if p.BreakerOpen {
			theirs = append(theirs, l.T("health.breaker_open", l.T("provider."+p.Name)))
		}
	}
	switch {
	case h.Workers == 0 && h.Heartbeat.IsZero():
		ours = append(ours, l.T("health.never_a_worker"))
	case h.Workers == 0:
		ours = append(ours, l.T("health.no_worker", l.Ago(h.Heartbeat)))
	case h.Behind():
		ours = append(ours, l.T("health.behind", int(h.Lag().Minutes())))
	}
	sides := []side{
		at(health.AtProvider, l.T("health.provider_calm"), theirs), at(health.AtPaydesk, l.T("health.workers", h.Workers, l.Ago(h.Heartbeat)), ours),
		at(health.AtFulfillment, l.T("health.fulfillment_calm"), nil),
	}
	for _, pile := range h.Backlog {
		if last := &sides[2]; pile.Cases && pile.Cause == "undelivered" && last.Troubles == nil {
			last.Tone, last.Calm = "warn", l.T("health.undelivered", pile.Count)
		}
	}
	return sides
}

func (h healthView) Charts(provider string) any {
	charts := make([]chart, len(health.Figures))
	for i, figure := range health.Figures {
		charts[i] = draw(h.L, h.Series, provider, figure)
	}
	return charts
}

func (c *Console) health(v *visit) (err error) {
	view := healthView{healthPage: healthPage{v}, Span: cmp.Or(web.Filters(v.r)("span"), health.Spans[0].Name), Spans: health.Spans}
	if view.Board, err = c.Monitor.Board(v.ctx(), v.Me.Actor, view.Span); err != nil {
		return err
	}
	return v.render("health", view)
}

type alertsView struct {
	healthPage
	health.Alerts
	Settings []health.Setting
}

func (a alertsView) Describe(alert webhook.Alert) string { return health.Describe(a.L.Language, alert) }

func (a alertsView) Value(name string) string {
	if a.Problem != nil {
		return a.Typed(name)
	}
	return fmt.Sprint(a.Thresholds[name])
}

func (c *Console) alerts(v *visit) error {
	alerts, err := health.ReadAlerts(v.ctx(), c.DB, v.Me.Actor)
	if err != nil {
		return err
	}
	return v.render("health-alerts", alertsView{healthPage{v}, alerts, health.Settings})
}

func (c *Console) saveThresholds(v *visit) error {
	return v.finish(health.SetThresholds(v.ctx(), c.DB, v.Me.Actor, v.Typed), "/health/alerts?saved", c.alerts)
}

type troubledView struct {
	healthPage
	health.Week
}

func (t troubledView) Exports() []Link { return t.exports("/health/troubled/export") }

// Day is so many days after the week's Monday.
func (t troubledView) Day(days int) string { return t.Start.AddDate(0, 0, days).Format(time.DateOnly) }

func (t troubledView) Link(c health.Cause) string { return ordersWith(c.Signal, "", t.Start, t.End) }

func (c *Console) troubled(v *visit) error {
	week, err := health.ReadWeek(v.ctx(), c.DB, v.Me.Actor, web.Filters(v.r)("week"), v.L.Now.In(v.L.Zone))
	if err := v.show(err, fault.Invalid); err != nil {
		return err
	}
	return v.render("health-troubled", troubledView{healthPage{v}, week})
}

func (c *Console) exportTroubled(v *visit) error {
	return v.export("troubled", func(format export.Format, out io.Writer) error {
		return health.ExportWeek(v.ctx(), c.DB, v.Me.Actor, web.Filters(v.r)("week"), v.L.Now.In(v.L.Zone), format, out)
	})
}
