package scenario

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"paydesk/internal/rig"
)

// answers checks a call's status, and that its reply holds each part.
func (w *world) answers(method, path, body string, status int, parts ...string) rig.Reply {
	w.t.Helper()
	reply := w.api(method, path, body)
	equal(w, path+" "+body+" "+reply.Body, reply.Status, status)
	w.holds(reply.Body, parts...)
	return reply
}

func (w *world) posts(path, body string, status int, parts ...string) rig.Reply {
	w.t.Helper()
	return w.answers(http.MethodPost, path, body, status, parts...)
}

func use(requestID string, credits int) string {
	return fmt.Sprintf(`{"request_id":%q,"user_id":"u1","credits":%d}`, requestID, credits)
}

func modelUse(requestID, object string) string {
	return fmt.Sprintf(`{"request_id":%q,"user_id":"u1","model":"ark/doubao","duration_ms":1200,"usage":%s}`, requestID, object)
}

func TestUsageIsChargedOnceAtItsVersionOfThePrice(t *testing.T) {
	w := newWorld(t)
	w.paid("u1", "credits")
	w.answers(http.MethodPut, "/prices/ark%2Fdoubao", `{"input":800,"cached_input":160,"output":8000}`, 201, `"version":1`)
	const ark = `{"prompt_tokens":10000,"completion_tokens":2000,"total_tokens":12000,"prompt_tokens_details":{"cached_tokens":4000,"audio_tokens":0},"completion_tokens_details":{"reasoning_tokens":500}}`
	// 4.8 + 0.64 + 16
	first := w.posts("/usage", modelUse("r1", ark), 201, `"credits":22,"balance":978`, `"billing_version":1`, `"cached_input":160`, `"duration_ms":1200`)
	w.answers(http.MethodPut, "/prices/ark%2Fdoubao", `{"input":1000,"output":10000}`, 200, `"version":2`, `"cached_input":1000`)
	w.posts("/usage", use("r2", 8), 201, `"credits":8,"balance":970`)
	equal(w, "a repeat", w.posts("/usage", modelUse("r1", ark), 200).Body, first.Body)
	w.posts("/usage", modelUse("r3", `{"input_tokens":1000,"output_tokens":100,"input_tokens_details":{"cached_tokens":500}}`), 201, `"credits":2,`, `"billing_version":2`)
	w.posts("/usage", modelUse("r4", `{"prompt_tokens":0,"completion_tokens":100,"total_tokens":1000,"completion_tokens_details":{"reasoning_tokens":900}}`), 201, `"credits":10,`)
	for _, other := range []string{use("r1", 22), use("r2", 9), strings.Replace(use("r2", 8), "u1", "u2", 1), modelUse("r1", `{"prompt_tokens":1}`)} {
		w.posts("/usage", other, 409, "usage_differs")
	}
	for body, field := range map[string]string{
		use("x", 0): "credits", use("x", -5): "credits", use(" ", 1): "request_id", `{"request_id":"x","user_id":"u1"}`: "credits",
		modelUse("x", `{}`): "usage", modelUse("x", `{"prompt_tokens":-1}`): "usage", modelUse("x", `{"prompt_tokens":1.5}`): "usage",
		modelUse("x", `{"prompt_tokens":1,"total_tokens":9}`): "usage", modelUse("x", `{"prompt_tokens":1,"prompt_tokens_details":{"cached_tokens":2}}`): "usage",
		strings.Replace(modelUse("x", ark), "doubao", "other", 1): "model", strings.Replace(use("x", 1), "{", `{"order_no":"none",`, 1): "order_no",
	} {
		w.posts("/usage", body, 400, `"field":"`+field+`"`)
	}
	w.posts("/usage", use("big", 959), 402, "credits_short")
	w.posts("/usage", `{"request_id":"y","user_id":"stranger","credits":1}`, 402)
	w.paid("u1", "credits")
	w.posts("/usage", use("big", 959), 201, `"balance":999`)
	equal(w, "orders and accounts", w.text("SELECT (SELECT count(*) FROM orders) || ' ' || (SELECT count(*) FROM accounts)"), "2 1")
}

func TestRacingCallsNeverOverspend(t *testing.T) {
	w := newWorld(t)
	w.paid("u1", "credits")
	var steps []func()
	var granted atomic.Int64
	for i := range 60 {
		steps = append(steps, func() {
			// Each request ID is sent twice, and a third of them only hold.
			if w.api(http.MethodPost, []string{"/usage", "/usage", "/usage/holds"}[i/2%3], use(fmt.Sprint("r", i/2), 70)).Status == http.StatusCreated {
				granted.Add(1)
			}
		})
	}
	together(steps...)
	equal(w, "calls granted", granted.Load(), 14)
	w.answers(http.MethodGet, "/users/u1/balance", "", 200, `"available":20,`)
}

func TestHolds(t *testing.T) {
	w := newWorld(t)
	w.paid("u1", "credits")
	w.posts("/usage/holds", use("a", 600), 201, `"state":"held","credits":0,"balance":1000,"held":600`)
	w.posts("/usage/holds", use("a", 600), 200)
	w.posts("/usage/holds", use("a", 601), 409)
	w.posts("/usage", use("b", 401), 402)
	w.posts("/usage", use("a", 100), 201, `"balance":900`)
	w.posts("/usage/holds", use("a", 600), 200, `"state":"charged"`)
	w.posts("/usage/a/release", "", 409, "usage_charged")

	w.posts("/usage/holds", use("failed", 900), 201)
	w.posts("/usage/failed/release", "", 200, `"state":"released"`)
	w.posts("/usage/failed/release", "", 200)
	w.posts("/usage/never/release", "", 404)
	w.posts("/usage/holds", use("failed", 900), 201)
	w.posts("/usage", use("c", 1), 402)
	w.pass(10 * time.Minute)
	w.answers(http.MethodGet, "/usage/failed", "", 200, `"state":"expired"`)
	w.answers(http.MethodGet, "/users/u1/balance", "", 200, `"credits":900,"held":0,"available":900`)

	w.posts("/usage/holds", use("dear", 100), 201)
	w.posts("/usage/holds", use("other", 300), 201)
	w.posts("/usage", use("dear", 750), 201, `"credits":600,"balance":300,"held":100,"shortfall":150`)
	w.posts("/usage", use("dear", 750), 200)
	w.posts("/usage", use("other", 300), 201, `"balance":0`)
}

func TestDailyLimitsAndMinimumTopUp(t *testing.T) {
	w := newWorld(t)
	w.Clock.Set(time.Date(2027, 3, 31, 15, 50, 0, 0, time.UTC))
	w.paid("u1", "credits")
	w.answers(http.MethodGet, "/limits", "", 200, `{"daily_credits":null,"minimum_top_up":{}}`)
	w.answers(http.MethodPut, "/limits", `{"daily_credits":100,"minimum_top_up":{"CNY":10000}}`, 200)
	w.posts("/usage", use("a", 60), 201)
	w.posts("/usage/holds", use("b", 30), 201)
	w.posts("/usage", use("c", 11), 429, "daily_limit", "10 are left")
	w.pass(11 * time.Minute) // Past midnight in Shanghai.
	w.posts("/usage", use("c", 100), 201)
	w.answers(http.MethodPut, "/users/u1/limits", `{"daily_credits":150}`, 200)
	w.posts("/usage", use("d", 50), 201)
	w.answers(http.MethodPut, "/users/u1/limits", `{"daily_credits":null}`, 200)
	w.posts("/usage", use("e", 1), 429)
	w.posts("/orders", `{"user_id":"u1","sku":"credits"}`, 400, "below_minimum_top_up")
	w.paid("u1", "pro")
	w.staff("admin").sees("/admin/prices", "Daily limit 100", "CNY 100.00")
	equal(w, "changes logged", w.text("SELECT count(*) FROM audit WHERE action = 'set-limits'"), "3")
}

func TestUnusualUseAlertsOnce(t *testing.T) {
	w := newWorld(t)
	agent := w.staff("agent")
	w.Clock.Set(time.Date(2027, 3, 31, 1, 0, 0, 0, time.UTC))
	w.product("bulk", `"amount":50000,"credits":1000000`)
	w.paid("u1", "bulk")
	alerts := func(credits int) string {
		w.posts("/usage", use(rand.Text(), credits), 201)
		w.ok(w.Jobs.Monitor.Tick(w.ctx))
		w.pass(0)
		return w.text("SELECT count(*) || ' fired, ' || count(resolved_at) || ' resolved' FROM alerts")
	}
	equal(w, "an ordinary day", alerts(5000), "0 fired, 0 resolved")
	w.pass(24 * time.Hour)
	equal(w, "a busy day", alerts(40_000), "0 fired, 0 resolved")
	equal(w, "ten times the usual", alerts(10_000), "1 fired, 0 resolved")
	agent.sees("/orders", "User u1 has spent 50,000 credits today")
	w.fitsSchema("AlertEvent", w.Merchant.All("")[0].Body)
	w.pass(61 * time.Minute)
	w.ok(w.Jobs.Monitor.Tick(w.ctx))
	equal(w, "the same day", alerts(10_000), "1 fired, 1 resolved")
}

func TestSupportFollowsTheCredits(t *testing.T) {
	w := newWorld(t)
	agent, lead := w.staff("agent"), w.staff("lead")
	no, _ := w.paid("u1", "credits")
	other, _ := w.paid("u2", "credits")
	w.answers(http.MethodPut, "/prices/ark%2Fdoubao", `{"input":1000,"output":10000}`, 201)
	const id = "Req/<b>7"
	w.posts("/usage", modelUse(id, `{"prompt_tokens":12000,"completion_tokens":3000}`), 201)
	w.posts("/usage/holds", use("running", 5), 201)
	agent.sees("/users/u1", "Use in the last 30 days 42 credits", "used 42 credits, in 1 call. The largest share went on ark/doubao, and your balance is 958 credits", "Usage ark/doubao "+id+" -42 958 12,000 tokens in, 3,000 out", "+1,000 1,000", "Held running")
	equal(w, "usage left out", strings.Contains(words(agent.get("/users/u1?show=other").Body), id), false)
	page := agent.sentTo("/search?q=" + url.QueryEscape(" req/<B>7\n"))
	agent.sees(page, "42 credits Charged", "Input 12,000 1,000", "Billing version v1", "1,200 ms")

	equal(w, "another user's call", agent.post("/orders/"+other+"/actions/compensate", "credits", "42", "usage", id, "reason", "x").Status, http.StatusBadRequest)
	agent.sees("/orders/"+no+"/actions/compensate", "The user's latest calls", id)
	request := agent.askCredits(no, "42", "usage", id)
	lead.sees(request, "The call that it concerns "+id+" ark/doubao")
	lead.approve(request)
	agent.sees(page, "Named in a compensation")

	equal(w, "more than the balance", agent.post("/orders/"+no+"/actions/adjust", "credits", "1001", "reason", "x").Status, http.StatusBadRequest)
	first, second := agent.act(no, "adjust", "credits", "40", "reason", "granted in error"), agent.act(no, "adjust", "credits", "40", "reason", "again")
	lead.approve(first)
	lead.approve(second)
	equal(w, "the second", w.requestState(second), "void adjusted_since")
	agent.sees("/users/u1?show=other", "Adjustment Credits "+no+" -40 960", "Compensation")

	w.broken = true
	w.exec("SET session_replication_role = replica; UPDATE usage SET credits = 41 WHERE state = 'charged'; UPDATE accounts SET credits = 1; UPDATE ledger SET balance = 0; RESET session_replication_role")
	w.holds(strings.Join(w.breaches(), "\n"), "the balance or membership differs", "running balance", "the call and the ledger", "its version of the price", "daily sums")
}
