// Package incident keeps what leads have declared to be wrong: whom it affects, what to tell them, and what they may be given.
package incident

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/period"
	"paydesk/internal/postgres"
)

// Incident affects the orders made from StartsAt to EndsAt that have a payment at Provider, or all of them if that is empty.
type Incident struct {
	ID       int64     `json:"id"`
	Title    string    `json:"title"`
	Provider string    `json:"provider"`
	StartsAt time.Time `json:"starts_at"`
	// EndsAt is zero while it lasts.
	EndsAt  time.Time `json:"ends_at,omitzero"`
	ReplyEN string    `json:"reply_en"`
	ReplyZH string    `json:"reply_zh"`
	// Its orders do not close by themselves before PausedUntil.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// Budget is the most goodwill in all, and Spent what has been given, in credits.
	Budget     int64     `json:"budget"`
	Spent      int64     `json:"spent"`
	DeclaredBy string    `json:"declared_by"`
	DeclaredAt time.Time `json:"declared_at,omitzero"`
}

// Form is an incident as it was typed.
type Form struct{ Title, Provider, StartsAt, EndsAt, ReplyEN, ReplyZH, PausedUntil, Budget string }

const (
	// maxPause keeps a forgotten pause from holding orders open for good.
	maxPause  = 72 * time.Hour
	maxBudget = 1_000_000_000_000
	maxReply  = 1000
)

func (f Form) read(providers []string, now time.Time) (i Incident, err error) {
	i = Incident{Title: strings.TrimSpace(f.Title), Provider: f.Provider, ReplyEN: strings.TrimSpace(f.ReplyEN), ReplyZH: strings.TrimSpace(f.ReplyZH)}
	var startErr, endErr, pauseErr error
	i.StartsAt, startErr = period.Moment("starts_at", f.StartsAt, now.Location())
	i.EndsAt, endErr = period.Moment("ends_at", f.EndsAt, now.Location())
	i.PausedUntil, pauseErr = period.Moment("paused_until", f.PausedUntil, now.Location())
	if i.Budget, err = strconv.ParseInt(cmp.Or(money.Plain(f.Budget), "0"), 10, 64); err != nil {
		i.Budget = -1
	}
	err = cmp.Or(fault.Line("title", i.Title, 120), startErr, endErr, pauseErr, fault.Range("budget", i.Budget, 0, maxBudget),
		fault.Text("reply_en", i.ReplyEN, maxReply), fault.Text("reply_zh", i.ReplyZH, maxReply))
	switch {
	case err != nil:
	case i.Provider != "" && !slices.Contains(providers, i.Provider):
		err = fault.Field("provider", "one_of", strings.Join(providers, ", "))
	case i.StartsAt.IsZero():
		err = fault.Field("starts_at", "required")
	case !i.EndsAt.IsZero() && !i.EndsAt.After(i.StartsAt):
		err = fault.Field("ends_at", "before_start")
	case i.PausedUntil.Sub(now) > maxPause:
		err = fault.Field("paused_until", "pause_too_long", int(maxPause.Hours()))
	}
	return i, err
}

// Save declares an incident, or changes the one with the id. Times are read in now's zone.
func Save(ctx context.Context, db *postgres.DB, by authz.Actor, id int64, f Form, providers []string, now time.Time) (int64, error) {
	entry := audit.Entry{Action: audit.SetIncident}
	if err := audit.Require(ctx, db, by, authz.Operate, entry); err != nil {
		return 0, err
	}
	i, err := f.read(providers, now)
	if err != nil {
		return 0, err
	}
	err = db.InTx(ctx, func(tx *postgres.Tx) (err error) {
		args := []any{i.Title, i.Provider, i.StartsAt, postgres.Time(i.EndsAt), i.ReplyEN, i.ReplyZH, postgres.Time(i.PausedUntil), i.Budget}
		const columns = "title, provider, starts_at, ends_at, reply_en, reply_zh, paused_until, budget"
		if id == 0 {
			// A form that is sent twice declares one incident.
			tx.Lock("incidents")
			if err := tx.Read(ctx, &id, "SELECT to_json(coalesce(max(id), 0)) FROM incidents WHERE (title, provider, starts_at) = (?, ?, ?)", args[:3]...); id != 0 || err != nil {
				return err
			}
			err = tx.Read(ctx, &i, "INSERT INTO incidents AS i ("+columns+", declared_by, declared_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING to_json(i)",
				append(args, by.Email, tx.Now)...)
		} else {
			before, readErr := read(ctx, tx, id, " FOR NO KEY UPDATE")
			if readErr != nil {
				return readErr
			}
			if entry.Before = postgres.JSON(before); i.Budget < before.Spent {
				return fault.Range("budget", i.Budget, before.Spent, maxBudget)
			}
			err = tx.Read(ctx, &i, "UPDATE incidents i SET ("+columns+") = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ? RETURNING to_json(i)", append(args, id)...)
		}
		id, entry.Target, entry.After = i.ID, fmt.Sprint("incident ", i.ID), postgres.JSON(i)
		audit.Record(tx, by, entry)
		return err
	})
	return id, err
}

// Read reads one. It checks no permission.
func Read(ctx context.Context, db postgres.Reader, id int64) (Incident, error) {
	return read(ctx, db, id, "")
}

func read(ctx context.Context, db postgres.Reader, id int64, lock string) (i Incident, err error) {
	if err = db.Read(ctx, &i, "SELECT to_json(i) FROM incidents i WHERE id = ?"+lock, id); errors.Is(err, postgres.ErrNotFound) {
		err = fault.New(fault.NotFound, "no_page")
	}
	return i, err
}

// Affected is an incident's orders in one state.
type Affected struct {
	State  string         `json:"state"`
	Orders int64          `json:"orders"`
	Money  []money.Amount `json:"money"`
}

// Get reads one for a person, and sums its orders.
func Get(ctx context.Context, db *postgres.DB, by authz.Actor, id int64) (i Incident, affected []Affected, err error) {
	if err := audit.Require(ctx, db, by, authz.ReadOrders, audit.Entry{Action: audit.ViewIncidents}); err != nil {
		return i, nil, err
	}
	if i, err = Read(ctx, db, id); err == nil {
		err = db.Read(ctx, &affected, `SELECT coalesce(json_agg(a ORDER BY orders DESC), '[]') FROM (
			SELECT state, sum(orders) AS orders, json_agg(json_build_object('amount', amount, 'currency', currency)) AS money FROM (
				SELECT state, currency, count(*) AS orders, sum(amount) AS amount FROM orders WHERE created_at >= ?1
					AND id IN (SELECT order_id FROM incident_orders WHERE incident_id = ?0) GROUP BY 1, 2) s GROUP BY state) a`, id, i.StartsAt)
	}
	return i, affected, err
}

// ToEdit gives what a form starts from: the incident, or with id 0 a new one that began an hour ago.
func ToEdit(ctx context.Context, db *postgres.DB, by authz.Actor, id int64) (Incident, error) {
	if err := audit.Require(ctx, db, by, authz.Operate, audit.Entry{Action: audit.SetIncident}); err != nil || id == 0 {
		return Incident{StartsAt: db.Now().Add(-time.Hour), ReplyEN: i18n.English.T("incident.usual_reply"), ReplyZH: i18n.Chinese.T("incident.usual_reply")}, err
	}
	return Read(ctx, db, id)
}

// List gives a page, newest first.
func List(ctx context.Context, db *postgres.DB, by authz.Actor, before postgres.Cursor) (postgres.Page[Incident], error) {
	var all []Incident
	err := audit.Require(ctx, db, by, authz.ReadOrders, audit.Entry{Action: audit.ViewIncidents})
	if err == nil {
		err = db.Read(ctx, &all, "SELECT coalesce(json_agg(i), '[]') FROM (SELECT * FROM incidents WHERE id < ? ORDER BY id DESC LIMIT ?) i",
			cmp.Or(before.ID, math.MaxInt64), postgres.PageSize+1)
	}
	return postgres.NewPage(all, func(i Incident) postgres.Cursor { return postgres.Cursor{At: i.DeclaredAt, ID: i.ID} }), err
}

// PausesClosing reports whether any incident keeps the order from closing by itself.
func PausesClosing(ctx context.Context, db *postgres.DB, orderID int64) (paused bool, err error) {
	err = db.Read(ctx, &paused, `SELECT to_json(EXISTS (SELECT FROM incidents i WHERE paused_until > ?
		AND EXISTS (SELECT FROM incident_orders WHERE incident_id = i.id AND order_id = ?)))`, db.Now(), orderID)
	return paused, err
}

// Why goodwill is not given.
const (
	AlreadyGiven = "goodwill_given"
	OverBudget   = "over_budget"
)

// ClaimGoodwill sets credits aside for a user, or names why not. A run that tries again keeps its claim.
func ClaimGoodwill(ctx context.Context, tx *postgres.Tx, id, runID int64, userID string, credits int64) (refusal string, err error) {
	i, err := read(ctx, tx, id, " FOR NO KEY UPDATE")
	var claimedBy int64
	if err == nil {
		err = tx.Read(ctx, &claimedBy, "SELECT to_json(coalesce(max(run_id), 0)) FROM goodwill WHERE incident_id = ? AND user_id = ?", id, userID)
	}
	switch {
	case err != nil || claimedBy == runID:
		return "", err
	case claimedBy != 0:
		return AlreadyGiven, nil
	case i.Spent+credits > i.Budget:
		return OverBudget, nil
	}
	tx.Write("INSERT INTO goodwill VALUES (?0, ?1, ?2); UPDATE incidents SET spent = spent + ?3 WHERE id = ?0", id, userID, runID, credits)
	return "", nil
}
