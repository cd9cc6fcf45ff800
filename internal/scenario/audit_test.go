package scenario

import (
	"context"
	"encoding/csv"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

func (p person) export(query string) []map[string]string { return p.csv("/audit/export" + query) }

func (p person) csv(path string) (rows []map[string]string) {
	p.w.t.Helper()
	body, marked := strings.CutPrefix(p.get(path).Body, "\uFEFF")
	equal(p.w, "the byte order mark", marked, true)
	records := must(csv.NewReader(strings.NewReader(body)).ReadAll())
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func TestExportIsSafeInASpreadsheet(t *testing.T) {
	w := newWorld(t)
	agent, auditor := w.staff("agent"), w.staff("auditor")
	no, _ := w.paid("007", "credits", `"order_no":"20270102220014991605015"`)
	for _, reason := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "到账, \"延迟\"\n第二行"} {
		agent.act(no, "compensate", "credits", "5", "reason", reason, "ticket", "12E5")
	}
	var reasons []string
	for _, row := range auditor.export("?action=compensate&person=Agent@example.com&outcome=requested&order=%23" + no) {
		reasons = append(reasons, row["reason"])
		equal(w, "cells", row["order_no"]+" "+row["user_id"]+" "+row["ticket"]+" "+row["credits"], "'"+no+" '007 '12E5 5")
	}
	equal(w, "reasons", strings.Join(reasons, "|"), "'=1+1|'+1|'-1|'@SUM(A1)|到账, \"延迟\"\n第二行")
	auditor.sees("/audit?action=export-audit", "auditor@example.com", no)
}

func (w *world) fillLog(entries int) {
	w.exec(`INSERT INTO audit (at, actor, action, outcome, reason)
		SELECT ('{2026-05-01 00:00:00+08, 2026-05-01 12:00:00+08, 2026-05-02 00:00:00+08, 2026-05-03 00:00:00+08, 2026-05-03 23:59:59.999999+08}'::timestamptz[])[1 + n % 5],
			'old', 'login', 'done', repeat('x', 500) FROM generate_series(1, ?) n`, entries)
}

func TestExportMissesNoRows(t *testing.T) {
	w := newWorld(t)
	auditor := w.staff("auditor")
	w.fillLog(25_000) // Nothing is sealed yet, so each is filed at its own time.
	w.exec("INSERT INTO audit (at, actor, action, outcome) VALUES ('2026-04-30 23:59:59+08', 'outside', 'login', 'done'), ('2026-05-04 00:00:00+08', 'outside', 'login', 'done')")
	must(w.Jobs.Sealer.Seal(w.ctx))
	var rows []map[string]string
	together(func() { rows = auditor.export("?from=2026-05-01&to=2026-05-03") }, func() {
		for range 100 {
			w.exec("INSERT INTO audit (at, actor, action, outcome) VALUES ('2026-05-02 00:00:00+08', 'new', 'login', 'done')")
		}
	})
	seen, actors := map[string]bool{}, map[string]int{}
	for _, row := range rows {
		seen[row["seq"]] = true
		actors[row["actor"]]++
	}
	equal(w, "entries that the JSONL export proves", auditor.verify("&from=2026-05-01&to=2026-05-03", tlog.Tree{}).Entries, 25_000)
	if len(seen) != len(rows) || actors["old"] != 25_000 || actors["outside"] != 0 {
		t.Errorf("%d rows with %d numbers, by %v", len(rows), len(seen), actors)
	}
}

func TestBrokenExportDoesNotLookComplete(t *testing.T) {
	w := newWorld(t)
	auditor := w.staff("auditor")
	w.fillLog(60_000)
	request := must(http.NewRequestWithContext(w.ctx, http.MethodGet, w.URL+"/audit/export", nil))
	reply, err := (&http.Client{Jar: auditor.Jar}).Do(request)
	w.ok(err)
	defer func() { _ = reply.Body.Close() }()
	w.proxy.Cut()
	if _, err := io.Copy(io.Discard, reply.Body); err == nil {
		t.Error("the download ended as if it were whole")
	}
	time.Sleep(150 * time.Millisecond) // Until the pool tests the connections that were cut.
}

func TestLooksAreLoggedOnceInTenMinutes(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no := w.order("u1", "credits")
	look := func() {
		agent.get("/orders/" + no + "/actions/compensate")
		agent.get("/users/u1")
		agent.get("/orders/missing")
	}
	together(times(5, look)...)
	w.Clock.Set(time.Now().Add(11 * time.Minute))
	look()
	equal(w, "looks", w.text("SELECT string_agg(action, ' ' ORDER BY action) FROM audit WHERE action LIKE 'view-%'"), "view-order view-order view-user view-user")
}

func TestRecordsRefuseEdits(t *testing.T) {
	w := newWorld(t)
	w.paid("u1", "credits")
	must(w.Jobs.Sealer.Seal(w.ctx))
	if _, err := w.DB.ExecContext(w.ctx, "UPDATE audit SET seq = seq + 100"); err == nil {
		t.Error("a sealed entry could be numbered again")
	}
	for _, table := range []string{"audit", "events", "ledger"} {
		for _, edit := range []string{"UPDATE " + table + " SET at = now()", "DELETE FROM " + table, "TRUNCATE " + table} {
			if _, err := w.DB.ExecContext(w.ctx, edit); err == nil || !strings.Contains(err.Error(), "cannot be changed") {
				t.Errorf("%s: got %v", edit, err)
			}
		}
	}
}

const unguarded = "SET session_replication_role = replica; "

// Each edit breaks one promise behind the product's back.
func TestCheckFindsEachBreach(t *testing.T) {
	for edit, want := range map[string]string{
		"DELETE FROM deliveries WHERE kind = 'webhook'":                                      "promise 1 (No stranded money): order task: it is paid, but an entitlement has no delivery",
		"UPDATE cases SET closed_at = now() WHERE kind = 'undelivered'":                      "webhook of order task: it is undelivered",
		"UPDATE cases SET closed_at = now() WHERE kind = 'paid_after_cancel'":                "of order cancelled: it succeeded, but bought nothing",
		"DELETE FROM cases WHERE order_id IS NULL":                                           "it matched no payment",
		"UPDATE deliveries SET state = 'cancelled' WHERE kind = 'credits'":                   "nothing given in its place",
		"UPDATE payments SET next_query_at = NULL":                                           "of order open: its outcome is open",
		"UPDATE orders SET due_at = NULL":                                                    "order open: it is unfinished",
		"UPDATE accounts SET credits = credits + 1":                                          "promise 2 (Once): user u1",
		"UPDATE accounts SET member_until = now()":                                           "promise 2 (Once): user u1",
		"UPDATE deliveries SET state = 'pending', next_attempt_at = now()":                   "no delivery accounts for",
		"UPDATE orders SET credits = 5 WHERE order_no = 'credits'":                           "does not hold what was sold",
		"UPDATE orders SET first_id = 1 WHERE order_no = 'task'":                             "delivered more than once",
		"UPDATE orders SET state = 'paid' WHERE order_no = 'open'":                           "without a payment that succeeded",
		"UPDATE payments SET state = 'failed' WHERE state = 'processing'":                    "promise 3",
		"UPDATE orders SET state = 'closed', reason = 'expired' WHERE order_no = 'open'":     "promise 3",
		"UPDATE refunds SET state = 'pending'":                                               "it is unfinished, with no next attempt",
		"UPDATE refunds SET state = 'failed'":                                                "it failed, was not made again",
		"UPDATE refunds SET state = 'failed', credits = 0":                                   "it ended without a definite answer",
		"UPDATE refunds SET amount = 9999":                                                   "more is refunded than it brought",
		"UPDATE refunds SET amount = 1":                                                      "it is not what was approved",
		"UPDATE refunds SET credits = 1":                                                     "does not hold what it takes back",
		"DELETE FROM refunds":                                                                "takes back what no refund",
		"UPDATE payments SET outside = amount WHERE state = 'succeeded'":                     "though all its money went back",
		"UPDATE payments SET reported = 5000":                                                "refunded outside Paydesk, and no case",
		"UPDATE orders SET reason = 'written_off' WHERE order_no = 'cancelled'":              "its review was ended without",
		"UPDATE cases SET closed_at = now(), resolution = 'dismissed'":                       "it held money, and was ended without",
		"UPDATE cases SET resolution = 'attached' WHERE order_id IS NULL":                    "attached to no order",
		unguarded + "DELETE FROM audit WHERE action = 'add-note'":                            "a note that the audit log does not have",
		"UPDATE requests SET decider_role = 'agent'":                                         "promise 4",
		"UPDATE requests SET state = 'void'":                                                 "no approved request accounts for",
		unguarded + "DELETE FROM audit WHERE request_id <> 0":                                "missing from the audit log",
		"UPDATE orders SET state = 'review' WHERE order_no = 'open'":                         "its history ends in",
		unguarded + "UPDATE audit SET actor = 'x' WHERE seq IN (3, 5)":                       "the audit log: entry 3 was edited",
		unguarded + "DELETE FROM audit WHERE seq = 2":                                        "the audit log: entry 2 was removed",
		unguarded + "DELETE FROM audit WHERE seq > 4":                                        "the audit log: entry 5 was removed, with all after it",
		unguarded + "UPDATE audit SET filed_at = now() WHERE seq = 4":                        "the audit log: entry 4 was edited",
		"UPDATE audit_head SET checkpoint = replace(checkpoint, e'audit\\n', e'audit\\n1')":  "its checkpoint cannot be trusted",
		"DELETE FROM audit_head":                                                             "entry 1 is in no signed checkpoint",
		unguarded + "UPDATE requests SET needs_approval = false WHERE action = 'compensate'": "past its maker's allowance",
		"ALTER TABLE audit DISABLE TRIGGER append_only":                                      "promise 5 (The record can be trusted): table audit",
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.Merchant.SetDown(true)
			_, payment := w.paid("u1", "credits", `"order_no":"credits"`)
			w.paid("u1", "task", `"order_no":"task"`)
			agent, lead := w.staff("agent"), w.staff("lead")
			lead.approve(agent.askCredits("credits", "5"))
			lead.approve(agent.askRefund("credits", "6.80"))
			agent.post("/orders/credits/notes", "note", "hello")
			w.notify(payment, "out_trade_no", "NOT_OURS", "trade_no", "T9")
			_, payment = w.paying("u1", "credits", `"order_no":"cancelled"`)
			w.api(http.MethodPost, "/orders/cancelled/close", "")
			w.ok(w.Alipay.Pay(payment))
			w.pass(2 * time.Minute)
			w.paying("u1", "credits", `"order_no":"open"`)
			equal(w, "breaches before the edit", len(w.breaches()), 0)

			w.broken = true
			_, err := w.DB.Long.ExecContext(context.WithoutCancel(w.ctx), edit)
			w.ok(err)
			w.holds(strings.Join(w.breaches(), "\n"), want)
		})
	}
}
