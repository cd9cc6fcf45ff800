package action

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
)

// approvalHolds is how long after its approval a run may be resumed, or its failures tried again.
const approvalHolds = 72 * time.Hour

// Move is something that a lead can do to a run.
type Move struct {
	Name string
	from []RunState
	to   RunState
}

var moves = []Move{
	{"resume", []RunState{Paused}, Running}, {"retry", []RunState{Paused, Finished}, Running},
	{"pause", []RunState{Running}, Paused}, {"end", []RunState{Draft, Running, Paused}, Ended},
}

// Steer makes the move of that name. A retry runs the failed orders again, and then any that still wait.
func (s *Service) Steer(ctx context.Context, by authz.Actor, id int64, name string) error {
	entry := audit.Entry{Action: audit.SteerRun, Target: runTarget(id)}
	if err := audit.Require(ctx, s.db, by, authz.Operate, entry); err != nil {
		return err
	}
	i := slices.IndexFunc(moves, func(m Move) bool { return m.Name == name })
	if i < 0 {
		return fault.New(fault.NotFound, "no_page")
	}
	move := moves[i]
	return s.db.InTx(ctx, func(tx *postgres.Tx) error {
		staff.LockSettings(tx) // As the approval does.
		run, err := readRun(ctx, tx, id, "FOR NO KEY UPDATE")
		if err != nil || run.State == move.to {
			return err
		}
		if !slices.Contains(move.from, run.State) {
			return fault.New(fault.Conflict, "run_moved_on")
		}
		var due time.Time
		if move.to == Running {
			approval, err := readRequest(ctx, tx, run.RequestID)
			if err != nil || tx.Now.Sub(approval.DecidedAt) > approvalHolds {
				return cmp.Or(err, error(fault.New(fault.Conflict, "approval_too_old", int(approvalHolds.Hours()))))
			}
			due = tx.Now
		}
		if name == "retry" {
			tx.Write("UPDATE run_items SET request_id = NULL WHERE run_id = ?0 AND order_id IN (SELECT order_id FROM run_results WHERE run_id = ?0 AND state = 'failed')", id)
		}
		// Only going on past the trial ends it: a retry from there tries the same few again.
		tx.Write("UPDATE runs SET state = ?, why = ?, due_at = ?, trial = ? WHERE id = ?",
			move.to, when(move.to == Paused, "pause"), postgres.Time(due), run.Trial && (name != "resume" || run.Why != "trial"), id)
		entry.Message = "run_why." + name
		audit.Record(tx, by, entry)
		return nil
	})
}

// ItemStates are how an order of a run can stand.
var ItemStates = []string{"waiting", "done", "failed", "skipped"}

// Progress is a run as it stands, with a page of its orders.
type Progress struct {
	Run
	// Request is the newest that asked for the run, or nil.
	Request *Request
	Counts  map[string]int `json:"counts"`
	Items   []Outcome      `json:"items"`
	Next    string
	// Outage is set while calls to any provider are paused.
	Outage bool `json:"outage"`
}

// Outcome is how one order of a run stands.
type Outcome struct {
	OrderID int64  `json:"order_id"`
	OrderNo string `json:"order_no"`
	UserID  string `json:"user_id"`
	// Amount is what the run refunds of the order, or else its price.
	money.Amount
	State string `json:"state"`
	// Result names the message that says more, if there is any.
	Result    string `json:"result"`
	RequestID int64  `json:"request_id"`
}

// Moves lists those that make sense now.
func (p Progress) Moves() []Move {
	return slices.DeleteFunc(slices.Clone(moves), func(m Move) bool {
		return !slices.Contains(m.from, p.State) || (m.Name == "retry" && p.Counts["failed"] == 0) ||
			(m.Name == "resume" && p.Counts["failed"] > 0 && p.Counts["waiting"] == 0)
	})
}

// Progress reads a run, and its orders in one state, or in any.
func (s *Service) Progress(ctx context.Context, by authz.Actor, id int64, state string, after postgres.Cursor) (p Progress, err error) {
	if err := audit.Require(ctx, s.db, by, authz.ReadHealth, audit.Entry{Action: audit.ViewIncidents}); err != nil {
		return p, err
	}
	if p.Run, err = readRun(ctx, s.db, id, ""); err != nil {
		return p, err
	}
	err = s.db.Read(ctx, &p, `SELECT json_build_object('outage', EXISTS (SELECT FROM gates WHERE probe_at IS NOT NULL),
		'request', (SELECT to_json(x) FROM (`+selectRequests+` WHERE r.target <> '' AND r.target = ?1 AND r.action = ?5 ORDER BY r.state = 'done' DESC, r.id DESC LIMIT 1) x),
		'counts', (SELECT json_object_agg(state, n) FROM (SELECT state, count(*) AS n FROM run_results WHERE run_id = ?0 GROUP BY 1) c),
		'items', (SELECT json_agg(i ORDER BY order_id) FROM (SELECT r.*, o.order_no, o.user_id, o.currency, coalesce((params->'money'->>'amount')::bigint, o.amount) AS amount FROM (
			SELECT * FROM run_results WHERE run_id = ?0 AND ?2 IN ('', state) AND order_id > ?3 ORDER BY order_id LIMIT ?4) r JOIN orders o ON o.id = r.order_id) i))`,
		id, runTarget(id), state, after.ID, postgres.PageSize+1, BulkRun)
	if err != nil {
		return p, fmt.Errorf("read run %d: %w", id, err)
	}
	page := postgres.NewPage(p.Items, func(o Outcome) postgres.Cursor { return postgres.Cursor{At: p.CreatedAt, ID: o.OrderID} })
	p.Items, p.Next = page.Rows, page.Next
	return p, nil
}

// Runs lists the newest runs of an incident, or of all if that is 0.
func (s *Service) Runs(ctx context.Context, by authz.Actor, incidentID int64, before postgres.Cursor) (postgres.Page[Run], error) {
	var runs []Run
	err := audit.Require(ctx, s.db, by, authz.ReadHealth, audit.Entry{Action: audit.ViewIncidents})
	if err == nil {
		err = s.db.Read(ctx, &runs, "SELECT coalesce(json_agg(r), '[]') FROM (SELECT * FROM runs WHERE ? IN (0, incident_id) AND id < ? ORDER BY id DESC LIMIT ?) r",
			incidentID, cmp.Or(before.ID, math.MaxInt64), postgres.PageSize+1)
	}
	return postgres.NewPage(runs, func(r Run) postgres.Cursor { return postgres.Cursor{At: r.CreatedAt, ID: r.ID} }), err
}

var runColumns = []export.Column{
	{Name: "order_no"}, {Name: "user_id"}, {Name: "currency"}, {Name: "amount", Kind: export.Money}, {Name: "outcome", SQL: "r.state"}, {Name: "result"},
	{Name: "request_id", Kind: export.Serial, SQL: "coalesce(request_id, 0)"}, {Name: "order_state", SQL: "o.state"},
}

// ExportRun streams the result of each order. It is itself logged.
func (s *Service) ExportRun(ctx context.Context, by authz.Actor, id int64, zone *time.Location, format export.Format, out io.Writer) error {
	query := s.db.Long.NewSelect().TableExpr("run_results r JOIN orders o ON o.id = r.order_id").Where("run_id = ?", id).Order("o.id")
	return audit.ExportTable(ctx, s.db, by, authz.ExportOrders, audit.ExportReport, map[string]int64{"run": id}, format, out, func() (export.Table, error) {
		return export.Table{Columns: runColumns, Query: query, Zone: zone, TotalsBy: []string{"outcome"}}, nil
	})
}
