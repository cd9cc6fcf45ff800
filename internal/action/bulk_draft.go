package action

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/incident"
	"paydesk/internal/ledger"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
)

const (
	// MaxRun is the most orders in one run.
	MaxRun = 20_000
	// judgeBatch is how many orders are read at once for a preview.
	judgeBatch = 1000
)

// bulkActions are those that a run can take. A refund is of all that is left, and compensation is goodwill in credits.
var bulkActions = []string{"requery", "retry-fulfillment", "close", "refund", "compensate"}

// Selection is the orders for a run: those that the list names, or else those that match the filter.
type Selection struct {
	List   string
	Filter search.Filter
}

// Choices are what a new run's form offers.
type Choices struct {
	Actions []string
	// Matching counts the orders of the filter, up to one over MaxRun. It is -1 with no filter.
	Matching int
	// Budget is the goodwill that the filter's incident has left.
	Budget int64
}

// RunChoices reads them for a lead.
func (s *Service) RunChoices(ctx context.Context, by authz.Actor, f search.Filter, zone *time.Location) (Choices, error) {
	c := Choices{Actions: bulkActions, Matching: -1}
	if err := audit.Require(ctx, s.db, by, authz.Operate, audit.Entry{Action: audit.DraftRun}); err != nil || f == (search.Filter{}) {
		return c, err
	}
	ids, err := search.IDs(ctx, s.db, f, zone, MaxRun+1)
	if c.Matching = len(ids); err != nil || f.Incident == 0 {
		return c, err
	}
	during, err := incident.Read(ctx, s.db, f.Incident)
	c.Budget = during.Budget - during.Spent
	return c, err
}

type item struct {
	OrderID int64  `json:"order_id"`
	Params  Params `json:"params"`
	Facts   Facts  `json:"facts"`
	Skipped string `json:"skipped"`
}

// DraftRun freezes a set of orders, and works out what the form's action would do to each. Nothing runs until it is approved.
func (s *Service) DraftRun(ctx context.Context, by authz.Actor, l i18n.Locale, of Selection, form url.Values) (int64, error) {
	entry := audit.Entry{Action: audit.DraftRun}
	if err := audit.Require(ctx, s.db, by, authz.Operate, entry); err != nil {
		return 0, err
	}
	d, err := s.newDraft(ctx, l, Input{Form: form}, of.Filter.Incident)
	if err != nil {
		return 0, err
	}
	ids, err := s.choose(ctx, l, of, &d.Summary)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(ids, judgeBatch) {
		if err := d.judge(ctx, s.db, batch); err != nil {
			return 0, err
		}
	}
	err = s.db.InTx(ctx, func(tx *postgres.Tx) error {
		err := tx.Read(ctx, &d.ID, "INSERT INTO runs (action, incident_id, summary, created_by, created_at, state, trial) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING to_json(id)",
			d.Action, bun.NullZero(d.IncidentID), postgres.JSON(d.Summary), by.Email, tx.Now, Draft, d.Trial && d.Summary.Eligible > trialSize)
		tx.Write("INSERT INTO run_items SELECT ?, * FROM json_to_recordset(?) AS i (order_id bigint, params json, facts json, skipped text)", d.ID, postgres.JSON(d.items))
		d.Summary.Examples = nil // What was pasted could be anything, and the log is for good.
		entry.Target, entry.Detail = runTarget(d.ID), d.Action+" "+postgres.JSON(d.Summary)
		audit.Record(tx, by, entry)
		return err
	})
	return d.ID, err
}

type draft struct {
	Run
	l     i18n.Locale
	def   *definition
	items []item
	// For goodwill: the credits for each user, what is left of the budget, and who is in the run already.
	credits, budget int64
	users           map[string]bool
}

func (s *Service) newDraft(ctx context.Context, l i18n.Locale, in Input, incidentID int64) (d *draft, err error) {
	d = &draft{Run: Run{IncidentID: incidentID, Trial: in.text("trial") != "", Summary: Summary{Skipped: map[string]int{}}}, l: l, users: map[string]bool{}}
	if d.Action, err = in.choice("action", bulkActions...); err != nil {
		return nil, err
	}
	if d.def, err = find(d.Action); err != nil {
		return nil, err
	}
	var during incident.Incident
	if incidentID != 0 {
		if during, err = incident.Read(ctx, s.db, incidentID); err != nil {
			return nil, err
		}
	}
	if d.def != compensate {
		return d, nil
	}
	if d.budget = during.Budget - during.Spent; d.budget == 0 {
		return nil, fault.Field("action", "no_budget")
	}
	if d.credits, err = in.number("credits", 1, min(maxCredits, d.budget)); err == nil && d.credits == 0 {
		err = fault.Field("credits", "required")
	}
	return d, err
}

// choose gives the orders, oldest first, and notes how they were chosen.
func (s *Service) choose(ctx context.Context, l i18n.Locale, of Selection, summary *Summary) (ids []int64, err error) {
	words := strings.FieldsFunc(of.List, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;"'，；、`, r) })
	switch {
	case len(words) > 3*MaxRun:
		return nil, fault.Field("list", "run_too_large", MaxRun)
	case len(words) > 0:
		ids, err = s.named(ctx, words, summary)
	case of.Filter == search.Filter{}:
		return nil, fault.Field("list", "required")
	default:
		summary.Filter = export.Describe(of.Filter)
		ids, err = search.IDs(ctx, s.db, of.Filter, l.Zone, MaxRun+1)
	}
	switch ids = slices.Compact(slices.Sorted(slices.Values(ids))); {
	case err != nil:
		return nil, err
	case len(ids) > MaxRun:
		return nil, fault.Field("list", "run_too_large", MaxRun)
	case len(ids) == 0:
		return nil, fault.Field("list", "run_empty")
	}
	return ids, nil
}

// named finds the orders that order, payment and trade numbers name.
func (s *Service) named(ctx context.Context, words []string, summary *Summary) (ids []int64, err error) {
	for i, word := range words {
		words[i] = search.Clean(postgres.Excerpt(word, 200))
	}
	var found []int64
	err = s.db.Read(ctx, &found, `SELECT json_agg(coalesce((SELECT order_id FROM orders_named(word) ORDER BY rank, name = word DESC, order_id LIMIT 1), 0) ORDER BY n)
		FROM unnest(CAST(? AS text[])) WITH ORDINALITY w (word, n)`, pgdialect.Array(words))
	for i, id := range found {
		if id != 0 {
			ids = append(ids, id)
		} else if summary.Unknown++; summary.Unknown <= 10 {
			summary.Examples = append(summary.Examples, (*order.Order).Scrub(nil, words[i]))
		}
	}
	return ids, err
}

// judge adds an item for each order.
func (d *draft) judge(ctx context.Context, db *postgres.DB, ids []int64) error {
	var rows []struct {
		Order    *order.Order
		Standing ledger.Standing
		Given    bool
	}
	err := db.Read(ctx, &rows, `SELECT json_agg(json_build_object('order', read_order(o.id),
		'standing', (SELECT to_json(a) FROM (SELECT * FROM accounts, adjustments_of(o.id) WHERE user_id = o.user_id) a),
		'given', EXISTS (SELECT FROM goodwill WHERE incident_id = ? AND user_id = o.user_id)) ORDER BY o.id) FROM orders o WHERE o.id = ANY (?)`, d.IncidentID, pgdialect.Array(ids))
	if err != nil {
		return fmt.Errorf("read the run's orders: %w", err)
	}
	for _, row := range rows {
		about := subject{Order: row.Order, standing: row.Standing, now: d.l.Now}
		it := d.itemFor(about)
		if d.def == compensate && it.Skipped == "" {
			it.Skipped = cmp.Or(when(row.Given, incident.AlreadyGiven), when(d.users[about.UserID], "same_user"), when(d.Summary.Credits+d.credits > d.budget, incident.OverBudget))
		}
		if d.items = append(d.items, it); it.Skipped != "" {
			d.Summary.Skipped[it.Skipped]++
			continue
		}
		d.users[about.UserID] = true
		d.Summary.Eligible++
		d.Summary.Credits += it.Params.Credits
		d.Summary.Value, d.Summary.Refund = money.Add(d.Summary.Value, about.Amount), money.Add(d.Summary.Refund, it.Params.Money)
	}
	return nil
}

// itemFor fills in the action's own form with its defaults, as a person would find it on the order's page.
func (d *draft) itemFor(about subject) item {
	it := item{OrderID: about.ID, Skipped: d.def.offer(about).Blocked}
	if it.Skipped == "" && d.def.parse != nil {
		in := withDefaults(Input{Unsent: true}, d.def.fields(d.l, about))
		in.Form.Set("credits", fmt.Sprint(d.credits))
		in.Form.Set("code", "outage")
		var err error
		it.Params, err = d.def.parse(about, in)
		it.Skipped = when(err != nil, "needs_a_person")
	}
	if it.Skipped == "" && d.def.restsOn != nil {
		it.Facts = d.def.restsOn(about)
	}
	return it
}
