package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/sandbox"
)

// draft freezes a run, and gives its page.
func (p person) draft(filter string, fields ...string) string {
	p.w.t.Helper()
	p.sees("/incidents/runs/new?" + filter)
	reply := p.post("/incidents/runs?"+filter, fields...)
	if reply.Status != http.StatusSeeOther {
		p.w.t.Fatalf("%d %s", reply.Status, words(reply.Body))
	}
	return reply.Header.Get("Location")
}

// ask requests a run, and gives the request's page.
func (p person) ask(run string) string {
	p.w.t.Helper()
	equal(p.w, "ask", p.post(run, "reason", "after the outage").Status, http.StatusSeeOther)
	return "/approvals/" + p.w.text("SELECT max(id) FROM requests")
}

func (w *world) runState(run string) string {
	return w.text(`SELECT trim(state || ' ' || why) || ':' || (SELECT string_agg(' ' || n || ' ' || state, '' ORDER BY state) FROM (
		SELECT state, count(*) AS n FROM run_results WHERE run_id = runs.id GROUP BY 1) c) FROM runs WHERE id = ?`, strings.TrimPrefix(run, "/incidents/runs/"))
}

// givenUp leaves orders with no query to come, as their timers would after a day of bad answers.
func (w *world) givenUp() {
	w.exec("UPDATE payments SET next_query_at = now() + interval '9 days' WHERE state = 'processing'; UPDATE orders SET due_at = now() + interval '9 days' WHERE state = 'paying'")
}

func TestBulkRunTriesTwentyStopsOnErrorsAndRetries(t *testing.T) {
	w := newWorld(t, rate(2000))
	lead, second := w.staff("lead"), w.staff("lead2")
	w.stuck(90)
	w.givenUp()
	run := lead.draft("state=paying", "action", "requery", "trial", "yes")
	late := w.order("late", "credits")
	w.payQuietly(w.checkout(late))
	w.givenUp()
	lead.sees(run, "Re-query: 90 orders", "90 orders are eligible, worth CNY 6,120.00")
	request := lead.ask(run)
	w.pass(time.Second)
	equal(w, "resumed with no approval", lead.post(run+"/resume").Status, http.StatusConflict)
	equal(w, "their own", lead.post(request+"/approve").Status, http.StatusForbidden)
	equal(w, "before approval", w.runState(run), "draft: 90 waiting")
	second.sees(request, "Re-query: 90 orders", "It pauses after the first 20.")
	second.approve(request)
	w.pass(time.Second)
	equal(w, "the trial", w.runState(run), "paused trial: 20 done 70 waiting")
	lead.sees(run, "The trial is done", "20 of 90")

	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	lead.post(run + "/resume")
	w.pass(time.Second)
	w.holds(w.runState(run), "paused many_errors: 20 done 1")
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(10 * time.Second)
	lead.act(late, "requery") // The first good answer closes the breaker.
	second.post(run + "/retry")
	second.post(run + "/pause")
	w.pass(time.Second)
	equal(w, "paused by hand", w.runState(run), "paused pause: 20 done 70 waiting")
	before := w.Alipay.Calls(query)
	lead.post(run + "/resume")
	w.pass(time.Second)
	equal(w, "the end", w.runState(run), "done: 90 done")
	equal(w, "queries for the rest", w.Alipay.Calls(query)-before, 70)
	equal(w, "credits", w.text("SELECT sum(credits) FROM accounts"), "91000")
	equal(w, "the export", len(lead.csv(run+"/export")), 90)
	equal(w, "requests in the tray", strings.Count(lead.get("/approvals?tray=all").Body, `href="/approvals/`), 2)
	lead.sees("/incidents/runs", "Done")
	w.staff("auditor").sees("/audit/entries/"+w.text("SELECT max(id) FROM audit WHERE action = 'requery'"), "part of a bulk run", "lead2@example.com", "after the outage")
}

func TestGoodwillGoesOncePerUserWithinTheBudget(t *testing.T) {
	w := newWorld(t, rate(2000))
	lead, second := w.staff("lead"), w.staff("lead2")
	for i := range 8 {
		w.order(fmt.Sprint("u", i/2), []string{"credits", "pro"}[i%2])
	}
	w.holds(lead.post("/incidents/runs?state=created", "action", "compensate", "credits", "100").Body, "needs an incident with budget")
	lead.declare("budget", "350")
	first, again := lead.draft("incident=1", "action", "compensate", "credits", "100"), lead.draft("incident=1", "action", "compensate", "credits", "50")
	lead.sees(first, "Goodwill credit: 3 orders", "300 credits in all, 100 to each user", "gets it on another order. 3", "budget is used up. 2")
	w.ok(w.Alipay.Pay(w.checkout(w.order("u0", "credits"))))
	second.approve(lead.ask(first))
	w.pass(time.Second)
	second.approve(lead.ask(again))
	w.pass(time.Second)
	equal(w, "the second run", w.runState(again), "done: 1 done 7 skipped")
	equal(w, "goodwill", w.text("SELECT string_agg(user_id || '=' || credits, ' ' ORDER BY user_id) FROM ledger WHERE kind = 'compensation'"), "u0=100 u1=100 u2=100 u3=50")
	lead.sees("/incidents/1", "350 of 350 credits")
	equal(w, "a budget below what is spent", lead.post("/incidents/1", "title", "x", "starts_at", w.moment(0), "budget", "10").Status, http.StatusBadRequest)
}

func TestBulkRefundOfAPastedListChecksEachOrderAgain(t *testing.T) {
	w := newWorld(t, rate(2000))
	lead, second := w.staff("lead"), w.staff("lead2")
	byNumber, _ := w.paid("u1", "credits")
	_, byPayment := w.paid("u2", "credits")
	changed, _ := w.paid("u3", "credits")
	unpaid := w.order("u4", "credits")
	run := lead.draft("", "action", "refund", "list", "订单号\r\n"+strings.ToLower(byNumber)+"，"+byPayment+"\t"+changed+"\n\n#"+unpaid+" "+byNumber)
	lead.sees(run, "Refund in full: 3 orders", "It refunds CNY 204.00 in all.", "names no order 订单号 1")
	request := lead.ask(run)
	second.approve(lead.act(changed, "refund", "amount", "1", "reason", "meanwhile"))
	second.approve(request)
	w.anotherServer()
	w.anotherServer()
	w.eventually("the run ends", func() bool { return w.runState(run) == "done: 2 done 2 skipped" })
	w.eventually("the refunds go", func() bool { return w.text("SELECT sum(amount) FROM refunds WHERE state = 'succeeded'") == "13700" })
	equal(w, "a second approval of it", lead.post(run, "reason", "again").Status, http.StatusConflict)
	equal(w, "an empty list", lead.post("/incidents/runs", "action", "refund").Status, http.StatusBadRequest)
	equal(w, "too long a list", lead.post("/incidents/runs", "list", strings.Repeat("x ", 70_000)).Status, http.StatusBadRequest)
}

func TestBulkRefundStopsWhenTheProviderRefuses(t *testing.T) {
	w := newWorld(t, rate(2000))
	lead, second := w.staff("lead"), w.staff("lead2")
	for i := range 25 {
		w.paid(fmt.Sprint("u", i), "credits")
	}
	w.Alipay.SetFaults(sandbox.Faults{ShortOfFunds: true})
	run := lead.draft("state=paid", "action", "refund")
	second.approve(lead.ask(run))
	w.pass(time.Second)
	w.holds(w.runState(run), "paused many_errors: 1", "waiting")
	lead.sees(run+"?show=failed", "The money did not go back")
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(5 * time.Second)
	lead.post(run + "/retry")
	w.pass(5 * time.Second)
	equal(w, "the retry", w.runState(run), "done: 25 done")
	equal(w, "refunded, and open cases", w.text("SELECT sum(amount) + (SELECT count(*) FROM cases WHERE closed_at IS NULL) FROM refunds WHERE state = 'succeeded'"), "170000")
}

func TestBulkRunStopsWhenItsApproverIsNoLongerALead(t *testing.T) {
	w := newWorld(t, rate(2000))
	lead, second := w.staff("lead"), w.staff("lead2")
	no := w.order("u1", "credits", `"expires_in":900000`)
	run := lead.draft("state=created", "action", "close")
	second.approve(lead.ask(run))
	w.ok(w.Directory.Disable(w.ctx, second.Email))
	w.pass(time.Second)
	equal(w, "the run", w.runState(run), "paused lost_right: 1 waiting")
	w.is(no, "created")
	w.pass(73 * time.Hour)
	w.holds(lead.post(run+"/resume").Body, "over 72 hours old")
	lead.post(run + "/end")
	equal(w, "ended", w.runState(run), "ended: 1 waiting")
}
