package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"paydesk/internal/sandbox"
)

func (p person) askCredits(orderNo, credits string, more ...string) string {
	return p.act(orderNo, "compensate", append([]string{"credits", credits, "reason", "sorry"}, more...)...)
}

func (w *world) refusals(actor string) string {
	return w.text("SELECT count(*) FROM audit WHERE outcome = 'refused' AND actor = ?", actor+"@example.com")
}

func TestCompensationUnderApproval(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paid("u1", "credits")
	request := agent.act(no, "compensate", "credits", " １,２００ ", "reason", "延迟 <b>到账</b>", "ticket", "T-1")
	equal(w, "credits before approval", w.credits("u1"), 1000)
	agent.sees("/approvals", "Grant 1,200 credits", "Waiting for approval")
	w.holds(lead.get("/approvals").Body, `href="`+request+`"`)
	lead.sees("/orders/"+no, "requested by agent@example.com, waiting")
	lead.sees(request, "延迟 <b>到账</b>", "T-1", "Balance: 1,000 → 2,200")

	lead.approve(request)
	equal(w, "credits", w.credits("u1"), 2200)
	lead.sees("/orders/"+no, "Compensation granted: 1,200 credits", "Approved: Grant 1,200 credits")
	lead.sees("/approvals", "Nothing is waiting")
	equal(w, "the log", w.text("SELECT string_agg(actor || ' ' || role || ' ' || outcome || ' ' || after, '|' ORDER BY id) FROM audit WHERE action = 'compensate'"),
		"agent@example.com agent requested |lead@example.com lead approved |lead@example.com lead done order=paid credits=delivered balance=2200")
}

func TestBadInputKeepsWhatWasTyped(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	no, _ := w.paid("u1", "credits")
	for _, c := range [][3]string{
		{"0", "why", "Credits:"}, {"-5", "why", "Credits:"}, {"1.5", "why", "Credits:"}, {"1,5", "why", "Credits:"},
		{"99999999999999999999", "why", "Credits:"}, {"5", " ", "Reason: This is required"}, {"5", "a\x00b", "Reason:"},
		{"5", strings.Repeat("长", 2001), "Reason: Use at most 2,000"},
	} {
		reply := agent.post("/orders/"+no+"/actions/compensate", "credits", c[0], "reason", c[1], "ticket", `T"9`)
		equal(w, c[2], reply.Status, http.StatusBadRequest)
		w.holds(reply.Body, c[2], `value="`+c[0]+`"`, `value="T&#34;9"`)
	}
	w.holds(agent.post("/orders/"+no+"/actions/compensate?preview=1", "credits", "7", "reason", "x").Body, "1,000 → 1,007")
	equal(w, "requests", w.text("SELECT count(*) FROM requests"), "0")
}

func TestDoubleSubmit(t *testing.T) {
	w := newWorld(t)
	agent, lead, lead2 := w.staff("agent"), w.staff("lead"), w.staff("lead2")
	for i, form := range [][]string{{"form_key", "K1"}, nil} {
		user := fmt.Sprint("u", i)
		no, _ := w.paid(user, "credits")
		together(times(6, func() { agent.askCredits(no, "500", form...) })...)
		request := agent.askCredits(no, "500", form...)
		together(append(times(3, func() { lead.post(request + "/approve") }), times(3, func() { lead2.post(request + "/approve") })...)...)
		equal(w, "credits", w.credits(user), 1500)
		if form != nil {
			equal(w, "the same form after it is done", agent.askCredits(no, "500", form...), request)
		}
	}
	equal(w, "requests", w.text("SELECT count(*) FROM requests"), "2")
}

func TestStaleApprovalIsVoid(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	w.Merchant.SetDown(true)
	no, _ := w.paid("u1", "task")
	request := agent.askCredits(no, "1000")
	w.Merchant.SetDown(false)
	agent.act(no, "retry-fulfillment")
	lead.sees(request, "It can no longer be approved")
	lead.approve(request)
	lead.sees(request, "Void", "The order was delivered after this was requested")
	equal(w, "credits", w.credits("u1"), 0)
}

func TestUnrelatedEventsDoNotVoidARequest(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	w.Merchant.SetDown(true)
	undelivered, payment := w.paid("u1", "task")
	unpaid, _ := w.paying("u2", "credits")
	requests := []string{agent.askCredits(undelivered, "10"), agent.act(unpaid, "close", "reason", "asked")}
	w.notify(payment)
	w.pass(5 * time.Minute)
	w.is(unpaid, "paying processing")
	for _, request := range requests {
		lead.approve(request)
		w.holds(w.requestState(request), "done")
	}
	w.is(unpaid, "closed processing")
}

func TestColleaguesCannotBothCompensateUnseen(t *testing.T) {
	w := newWorld(t)
	lead := w.staff("lead")
	no, _ := w.paid("u1", "credits")
	first, second := w.staff("agent").askCredits(no, "100"), w.staff("agent2").askCredits(no, "100")
	together(func() { lead.approve(first) }, func() { lead.approve(second) })
	equal(w, "credits", w.credits("u1"), 1100)
}

func TestCompensationInPlaceCancelsTheDelivery(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	w.Merchant.SetDown(true)
	no, _ := w.paid("u1", "task")
	w.pass(2 * time.Minute)
	request := agent.askCredits(no, "900", "purpose", "in_place")
	lead.sees(request, "Cancelled, and never delivered")
	lead.approve(request)

	w.Merchant.SetDown(false)
	attempts := len(w.Merchant.Messages(no))
	equal(w, "retry", agent.post("/orders/"+no+"/actions/retry-fulfillment").Status, http.StatusConflict)
	w.pass(7 * 24 * time.Hour)
	w.is(no, "paid succeeded webhook:cancelled")
	equal(w, "attempts", len(w.Merchant.Messages(no)), attempts)
	agent.sees("/orders/"+no, "Paid, delivery cancelled", "Grant 900 credits in place of delivery")
}

func TestCompensationInPlaceWaitsForAnAttemptUnderWay(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, payment := w.paying("u1", "task")
	w.ok(w.Alipay.Pay(payment))
	request := agent.askCredits(no, "900", "purpose", "in_place")
	w.Merchant.Refuse(func(string) bool { lead.approve(request); return false })
	w.pass(time.Minute)
	equal(w, "request", w.requestState(request), "void delivery_changed")
	equal(w, "credits", w.credits("u1"), 0)
}

func TestOwnApproval(t *testing.T) {
	w := newWorld(t)
	agent, lead, lead2 := w.staff("agent"), w.staff("lead"), w.staff("lead2")
	no, _ := w.paid("u1", "credits")
	own := lead.askCredits(no, "5")
	for _, route := range []string{"/approve", "/reject"} {
		equal(w, route, lead.post(own+route).Status, http.StatusForbidden)
	}
	equal(w, "refusals logged", w.refusals("lead"), "2")
	for _, edit := range []string{"decider_id = requester_id", "state = 'approved'", `params = '{"credits":9}'`} {
		if _, err := w.DB.ExecContext(w.ctx, "UPDATE requests SET "+edit); err == nil {
			t.Errorf("the database allows %s", edit)
		}
	}

	agents := agent.askCredits(no, "6")
	w.ok(w.Directory.Disable(w.ctx, lead2.Email))
	equal(w, "a disabled approver", lead2.post(agents+"/approve").Status, http.StatusForbidden)
	equal(w, "refusals logged", w.refusals("lead2"), "1")
	equal(w, "then logged out", lead2.get("/orders").Status, http.StatusSeeOther)

	w.ok(w.Directory.Disable(w.ctx, agent.Email))
	lead.approve(agents)
	equal(w, "a disabled requester", w.requestState(agents), "void requester_lost_right")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestSplitGrantsAllWaitForALead(t *testing.T) {
	w := newWorld(t)
	lead := w.staff("lead")
	no, _ := w.paid("u1", "credits")
	var steps []func()
	for i := range 10 {
		steps = append(steps, func() { lead.askCredits(no, "1", "ticket", fmt.Sprint(i)) })
	}
	together(steps...)
	equal(w, "pending", w.text("SELECT count(*) FROM requests WHERE state = 'pending'"), "10")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestRejectWithdrawAndExpire(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paid("u1", "credits")
	rejected, withdrawn, expired, unswept := agent.askCredits(no, "1"), agent.askCredits(no, "2"), agent.askCredits(no, "3"), agent.askCredits(no, "4")
	lead.post(rejected+"/reject", "comment", "not our fault")
	equal(w, "someone else withdraws", lead.post(withdrawn+"/withdraw").Status, http.StatusForbidden)
	agent.post(withdrawn + "/withdraw")
	w.Clock.Set(time.Now().Add(25 * time.Hour))
	lead.approve(unswept)
	w.pass(0)
	for request, want := range map[string]string{rejected: "rejected", withdrawn: "withdrawn", expired: "expired", unswept: "expired"} {
		equal(w, "approving it", lead.post(request+"/approve").Status, http.StatusConflict)
		equal(w, request, w.requestState(request), want)
	}
	agent.sees("/orders/"+no, "not our fault", "Withdrawn", "Request expired")
	equal(w, "credits", w.credits("u1"), 1000)
}

func TestApprovedIsNotDone(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paying("u1", "credits")
	request := agent.act(no, "close", "reason", "asked")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	lead.approve(request)
	lead.sees(request, "Approved, not done yet", "It is tried again")
	w.is(no, "paying processing")
	w.Alipay.SetFaults(sandbox.Faults{})
	w.pass(time.Minute)
	equal(w, "request", w.requestState(request), "done closed")

	stuck, _ := w.paying("u2", "credits")
	w.Alipay.SetFaults(sandbox.Faults{Busy: true})
	request = lead.act(stuck, "close", "reason", "asked")
	w.pass(time.Hour)
	equal(w, "a request that never can run", w.requestState(request), "failed outcome_unknown")
	equal(w, "its order", w.get(stuck).State, "review")
}

func TestActAndItsLogEntryCommitTogether(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paid("u1", "credits")
	request := agent.askCredits(no, "50")
	w.exec("ALTER TABLE audit ADD CONSTRAINT full_disk CHECK (action <> 'compensate' OR outcome <> 'done')")
	lead.approve(request)
	equal(w, "credits without a log entry", w.credits("u1"), 1000)
	w.exec("ALTER TABLE audit DROP CONSTRAINT full_disk")
	w.pass(time.Minute)
	equal(w, "credits", w.credits("u1"), 1050)
}
