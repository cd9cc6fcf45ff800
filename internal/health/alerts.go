package health

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
	"paydesk/internal/webhook"
)

// Thresholds are what leads set, by the name of a Setting.
type Thresholds map[string]int64

// Setting is one number that leads can set. A rule's is 0 to turn it off.
type Setting struct {
	Name                 string
	Default, Least, Most int64
}

// Settings start with the three that all rules share.
var Settings = []Setting{
	{"window_minutes", 3, 1, 30}, {"windows", 3, 1, 12}, {"least_sample", 10, 1, 100_000},
	{"success", 30, 0, 100}, {"still_paying", 35, 0, 100}, {"query_failures", 50, 0, 100}, {"by_query", 60, 0, 100},
	{"signature_failures", 3, 0, 100_000}, {"delivery_failures", 10, 0, 100_000},
	{unusualUse, 10, 0, 1000}, {"least_use", 10_000, 1, catalog.MaxCredits},
}

// Defaults stay quiet on a small, healthy shop.
func Defaults() Thresholds {
	t := Thresholds{}
	for _, s := range Settings {
		t[s.Name] = s.Default
	}
	return t
}

// Side is where trouble lies.
type Side string

// The sides.
const (
	AtProvider    Side = "provider"
	AtPaydesk     Side = "paydesk"
	AtFulfillment Side = "fulfillment"
)

// rule fires when its figure is at its threshold or above; with falls, when it is below.
type rule struct {
	Figure
	side  Side
	falls bool
	// relative is set if the threshold is in points above the provider's own last week.
	relative bool
}

var rules = []rule{
	{Figure: Figures[0], side: AtProvider, falls: true},
	{Figure: Figures[1], side: AtProvider, relative: true},
	{Figure: Figure{"query_failures", "query_failed", []string{"query_failed", "answered"}}, side: AtProvider},
	{Figure: Figure{"by_query", "by_query", []string{"paid"}}, side: AtPaydesk},
	{Figure: Figures[4], side: AtPaydesk},
	{Figure: Figures[6], side: AtFulfillment},
}

// leastBaseline is how many payments a provider needs in its last week to have a baseline.
const leastBaseline = 100

// judge looks at each window. An alert fires when all are bad on enough cases, and resolves only when none is
// bad on any, so it does not flap.
func (r rule) judge(windows Series, provider string, threshold, leastSample int64) (value int64, fires, resolves bool) {
	fires, resolves = true, true
	for step := range windows.Steps {
		var sample int64
		value, sample = r.Value(windows.At(provider, step))
		bad := sample > 0 && (value < threshold) == r.falls
		fires, resolves = fires && bad && (r.Of == nil || sample >= leastSample), resolves && !bad
	}
	return value, fires, resolves
}

// watch fires and resolves alerts. Its transaction holds the monitor's row.
func (m *Monitor) watch(ctx context.Context, tx *postgres.Tx, t Thresholds) error {
	windows, err := readSeries(ctx, tx, tx.Now.Truncate(time.Minute), time.Duration(t["window_minutes"])*time.Minute, int(t["windows"]))
	if err != nil {
		return err
	}
	// The baseline leaves out the last hours, so that trouble does not become the normal that it is measured against.
	lastWeek, err := readSeries(ctx, tx, tx.Now.Add(-2*time.Hour).Truncate(time.Hour), week, 1)
	if err != nil {
		return err
	}
	var firing []webhook.Alert
	if err := tx.Read(ctx, &firing, "SELECT coalesce(json_agg(a), '[]') FROM alerts a WHERE resolved_at IS NULL AND user_id = ''"); err != nil {
		return err
	}
	providers := slices.Collect(maps.Keys(windows.by))
	for _, a := range firing {
		providers = append(providers, a.Provider)
	}
	for _, provider := range slices.Compact(slices.Sorted(slices.Values(providers))) {
		for _, r := range rules {
			a, on := webhook.Alert{Rule: r.Name, Provider: provider, Threshold: t[r.Name]}, t[r.Name] > 0
			if baseline, sample := r.Value(lastWeek.Total(provider)); r.relative {
				a.Threshold, on = a.Threshold+baseline, on && sample >= leastBaseline
			}
			var fires, resolves bool
			a.Value, fires, resolves = r.judge(windows, provider, a.Threshold, t["least_sample"])
			switch i := slices.IndexFunc(firing, func(f webhook.Alert) bool { return f.Rule == r.Name && f.Provider == provider }); {
			case i < 0 && on && fires:
				err = m.fire(ctx, tx, a)
			case i >= 0 && (!on || resolves):
				err = m.resolve(ctx, tx, firing[i])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Monitor) fire(ctx context.Context, tx *postgres.Tx, a webhook.Alert) error {
	return m.announce(ctx, tx, "INSERT INTO alerts AS a (rule, provider, user_id, value, threshold, fired_at) VALUES (?, ?, ?, ?, ?, ?)", a.Rule, a.Provider, a.UserID, a.Value, a.Threshold, tx.Now)
}

func (m *Monitor) resolve(ctx context.Context, tx *postgres.Tx, a webhook.Alert) error {
	return m.announce(ctx, tx, "UPDATE alerts a SET resolved_at = ? WHERE id = ?", tx.Now, a.ID)
}

// announce fires or resolves an alert by a statement, and tells everyone in the same transaction.
func (m *Monitor) announce(ctx context.Context, tx *postgres.Tx, statement string, args ...any) error {
	var a webhook.Alert
	if err := tx.Read(ctx, &a, statement+" RETURNING to_json(a)", args...); err != nil {
		return err
	}
	leads, err := staff.Able(ctx, tx, authz.Operate)
	m.Messages.Alert(tx, leads, a, func(l *i18n.Language) string { return Describe(l, a) })
	return err
}

// Describe puts an alert into a sentence.
func Describe(l *i18n.Language, a webhook.Alert) string {
	return l.T("alert."+a.Rule, cmp.Or(a.UserID, l.T("provider."+a.Provider)), a.Value)
}

// Alerts are the thresholds, and the newest alerts.
type Alerts struct {
	Thresholds Thresholds      `json:"thresholds"`
	Newest     []webhook.Alert `json:"newest"`
}

// ReadAlerts reads them for a person.
func ReadAlerts(ctx context.Context, db *postgres.DB, by authz.Actor) (Alerts, error) {
	a := Alerts{Thresholds: Defaults()}
	err := mayRead(ctx, db, by)
	if err == nil {
		err = db.Read(ctx, &a, "SELECT json_build_object('thresholds', thresholds, 'newest', (SELECT json_agg(a) FROM (SELECT * FROM alerts ORDER BY id DESC LIMIT 100) a)) FROM monitor")
	}
	return a, err
}

// SetThresholds saves what was typed for each setting.
func SetThresholds(ctx context.Context, db *postgres.DB, by authz.Actor, typed func(name string) string) error {
	entry := audit.Entry{Action: audit.SetThresholds}
	if err := audit.Require(ctx, db, by, authz.Operate, entry); err != nil {
		return err
	}
	before, after := Defaults(), Thresholds{}
	for _, s := range Settings {
		n, err := strconv.ParseInt(money.Plain(typed(s.Name)), 10, 64)
		if after[s.Name] = n; err != nil || n < s.Least || n > s.Most {
			return fault.Field(s.Name, "range", s.Least, s.Most)
		}
	}
	return db.InTx(ctx, func(tx *postgres.Tx) error {
		err := tx.Read(ctx, &before, "SELECT thresholds FROM monitor FOR UPDATE")
		entry.Before, entry.After = postgres.JSON(before), postgres.JSON(after)
		tx.Write("UPDATE monitor SET thresholds = ?", entry.After)
		audit.Record(tx, by, entry)
		return err
	})
}
