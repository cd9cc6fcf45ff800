package action

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// A bulk run takes one action on a frozen set of orders. One request approves the run, and the run then makes
// an ordinary request for each order in its name.

// RunState is where a bulk run stands.
type RunState string

// The states of a run.
const (
	Draft    RunState = "draft"
	Running  RunState = "running"
	Paused   RunState = "paused"
	Finished RunState = "done"
	// Ended: a lead gave it up.
	Ended RunState = "ended"
)

// Run is a bulk run.
type Run struct {
	ID         int64     `json:"id"`
	Action     string    `json:"action"`
	IncidentID int64     `json:"incident_id"`
	Summary    Summary   `json:"summary"`
	CreatedBy  string    `json:"created_by"`
	CreatedAt  time.Time `json:"created_at"`
	State      RunState  `json:"state"`
	// Why names why it is paused.
	Why       string `json:"why"`
	Trial     bool   `json:"trial"`
	RequestID int64  `json:"request_id"`
}

// Summary is a run as it was frozen.
type Summary struct {
	// Filter is what chose the orders; empty for a pasted list.
	Filter string `json:"filter,omitempty"`
	// Unknown counts the pasted words that named no order, and Examples are the first.
	Unknown  int      `json:"unknown,omitempty"`
	Examples []string `json:"examples,omitempty"`
	Eligible int      `json:"eligible"`
	// Skipped counts the others by the name of their reason.
	Skipped map[string]int `json:"skipped"`
	// Value is the price of the eligible orders. Refund and Credits are what the run would give out, in all.
	Value   []money.Amount `json:"value"`
	Refund  []money.Amount `json:"refund"`
	Credits int64          `json:"credits"`
}

func runTarget(id int64) string { return fmt.Sprint("run ", id) }

func runTitle(l *i18n.Language, action string, orders int) string {
	return l.T("run.title", orders, l.T("bulk."+action))
}

// Title names the run's action and size.
func (r Run) Title(l *i18n.Language) string { return runTitle(l, r.Action, r.Summary.Eligible) }

// Effects says in sentences what the run does.
func (r Run) Effects(l *i18n.Language) []string {
	s := r.Summary
	effects := []string{l.T("bulk_effect." + r.Action), l.T("run.eligible", s.Eligible, l.Sums(s.Value))}
	if s.Credits > 0 {
		effects = append(effects, l.T("run.gives", s.Credits, s.Credits/int64(s.Eligible)))
	}
	if s.Refund != nil {
		effects = append(effects, l.T("run.refunds", l.Sums(s.Refund)))
	}
	leftOut := s.Unknown
	for _, count := range s.Skipped {
		leftOut += count
	}
	if leftOut > 0 {
		effects = append(effects, l.T("run.others", leftOut))
	}
	if r.Trial {
		effects = append(effects, l.T("run.trial_first", trialSize))
	}
	return append(effects, l.T("run.checks_again"))
}

func readRun(ctx context.Context, db postgres.Reader, id int64, lock string) (r Run, err error) {
	if err = db.Read(ctx, &r, "SELECT to_json(r) FROM runs r WHERE id = ? "+lock, id); errors.Is(err, postgres.ErrNotFound) {
		err = fault.New(fault.NotFound, "no_page")
	}
	return r, err
}

// BulkRun is the action that asks for a run to be approved. Its form names the run.
const BulkRun = "bulk-run"

var bulkRun = &definition{
	name: BulkRun, ask: authz.Operate, rule: always, needsReason: true,
	setting: &setting{
		target: func(in Input) string {
			id, _ := strconv.ParseInt(in.text("run"), 10, 64)
			return runTarget(id)
		},
		read: func(ctx context.Context, db postgres.Reader, target string) (s standing, err error) {
			var id int64
			_, _ = fmt.Sscanf(target, "run %d", &id)
			s.run, err = readRun(ctx, db, id, "")
			return s, err
		},
	},
	blocked: func(s subject) string {
		if s.setting.run.Summary.Eligible == 0 {
			return "nothing_eligible"
		}
		return when(s.setting.run.State != Draft, "run_not_draft")
	},
	fields: func(_ i18n.Locale, s subject) []Field {
		return []Field{{Name: "run", Default: fmt.Sprint(s.setting.run.ID), Hidden: true}}
	},
	parse: func(s subject, _ Input) (Params, error) {
		run := s.setting.run
		return Params{Bulk: run.Action, Orders: run.Summary.Eligible, Credits: run.Summary.Credits}, nil
	},
	effects: func(l i18n.Locale, s subject, _ Params) []string { return s.setting.run.Effects(l.Language) },
	restsOn: func(subject) Facts { return Facts{} },
	run: func(_ context.Context, _ *Service, about subject, r *Request) (commit, error) {
		return func(tx *postgres.Tx, _ order.Chain) (result, error) {
			tx.Write("UPDATE runs SET state = 'running', request_id = ?, due_at = ? WHERE id = ? AND state = 'draft'", r.ID, tx.Now, about.setting.run.ID)
			return result{key: "run_started"}, nil
		}, nil
	},
}
