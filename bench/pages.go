package main

import (
	"context"
	"crypto/md5"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/postgres"
)

const (
	samples  = 40
	slowPage = 50
)

// pages times every page and call on one connection. In a path, {order}, {user} and {n} are random on each request.
func (b bench) pages(ctx context.Context) {
	signed, unpaid := signNotices(ctx, b.db, b.keys, 3*samples)
	site, server := b.serve(ctx, "--no-workers")
	defer stop(server)
	headers := map[string]string{"api": "Authorization: Bearer " + site.APIKey, "anyone": "Accept-Language: zh-CN"}
	for _, role := range authz.Roles {
		headers[string(role)] = cookie(ctx, site, role, 0)
	}
	var subscriptionNo string
	ok(b.db.Read(ctx, &subscriptionNo, "SELECT to_json(subscription_no) FROM subscriptions WHERE user_id = 'subscriber'"))
	now, run := time.Now(), fmt.Sprint(time.Now().Unix())
	ago := func(d time.Duration) string { return now.Add(-d).UTC().Format(time.RFC3339) }
	history := time.Duration(*orders) * 10 * time.Second
	fixed := strings.NewReplacer("{last}", postgres.Cursor{At: now.Add(-history).Add(-time.Hour), ID: 60}.String(), "{sub}", subscriptionNo, "{run}", run, "{unpaid}", unpaid,
		"{day}", ago(history / 2)[:10], "{quarter}", "from="+ago(90 * 24 * time.Hour)[:10], "{week}", "since="+ago(7*24*time.Hour)+"&until="+ago(0), "{lastweek}", ago(7 * 24 * time.Hour)[:10])
	fmt.Printf("\n%8s %8s  one connection\n", "p50 ms", "p95 ms")
	var slow int
	timed := func(w work) {
		if !wanted(w.name) {
			return
		}
		t, mark := w.run(ctx, site, 1, samples), ""
		if t.percentile(95) > slowPage {
			slow, mark = slow+1, "  <-- slow"
		}
		fmt.Printf("%8.1f %8.1f  %s%s\n", t.percentile(50), t.percentile(95), w.name, mark)
	}
	for line := range strings.Lines(strings.TrimSpace(everyPage)) {
		words := append(strings.SplitN(strings.TrimSpace(line), " ", 4), "")
		who, method, path, body := words[0], words[1], words[2], words[3]
		timed(work{name: who + " " + method + " " + path, request: func(_, i int) string {
			fill := strings.NewReplacer("{order}", anyOrder(), "{user}", anyUser(), "{n}", fmt.Sprint(1+rand.IntN(*orders/10)), "{i}", fmt.Sprint(i+1),
				"{paid}", fmt.Sprint("O", 10*rand.IntN(*orders/10)+7), "{call}", fmt.Sprint("req-", 5*rand.IntN(*orders/5)+3), "{case}", fmt.Sprint(1+rand.IntN(min(*orders, 1_000_000)/10)),
				"{token}", fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, unpaid, samples+1+i))), "{done}", fmt.Sprintf("%x", md5.Sum([]byte("O7"))))
			header := headers[who]
			if who != "api" && method == "POST" {
				header += "\r\nContent-Type: application/x-www-form-urlencoded"
			}
			return send(method, fill.Replace(fixed.Replace(path)), header, fill.Replace(fixed.Replace(body)))
		}})
	}
	timed(notify(signed))
	proofs := make([]string, samples)
	for i := range proofs {
		_, redeem, err := site.AgentPays(ctx, fmt.Sprintf(`"user_id":"bot","sku":"search","resource_id":"r","request_hash":"%s-%d"`, run, i))
		proofs[i] = must(redeem, err)
	}
	timed(work{name: "api POST /api/v1/agent/proofs", request: func(_, i int) string { return send("POST", "/api/v1/agent/proofs", headers["api"], proofs[i]) }})
	fmt.Printf("%d over %d ms; the server's peak memory: %d MiB\n", slow, slowPage, peak(server)>>10)
}

// O4 has 2,000 events, and the whale 20,000 orders and as many model calls. Calls that reach the sandbox wait for the limit of 50 a second.
const everyPage = `
agent GET /orders/{order}
agent GET /orders/O4
agent GET /orders/O4?before=9000000000000
agent GET /users/{user}
agent GET /users/whale
agent GET /users/whale?show=other
agent GET /users/whale?before=0-20000
agent GET /usage?request_id={call}
agent GET /subscriptions/{sub}
agent GET /search?q={order}
agent GET /search?q=P{order}
agent GET /search?q={call}
agent GET /search?q=nothing-like-this
agent GET /search?q=O123.
agent GET /search?q=99.00+{day}+14:30
agent GET /search?q=I+paid+{order}+and+{order}+as+{user}
agent GET /orders
agent GET /orders?state=closed
agent GET /orders?state=review
agent GET /orders?before={last}
agent GET /orders?user=whale
agent GET /orders?user=whale&state=closed
agent GET /orders?amount=1.23
agent GET /orders?amount=99&state=closed
agent GET /orders?from={day}&to={day}
agent GET /orders?case=open
agent GET /orders?case=open&state=closed
agent GET /orders?case=open&user={user}
agent GET /orders?case=open&amount=99
agent GET /orders?case=open&from={day}&to={day}
agent GET /orders?provider=swedbank
agent GET /orders?cause=undelivered
agent GET /orders?cause=query_failing
agent GET /orders?cause=refunding
agent GET /orders?signal=paid&{week}
agent GET /orders?signal=lingering&{week}
agent GET /orders?signal=by_query&{week}
agent GET /orders?signal=left&{week}
agent GET /orders/{paid}/actions/compensate
agent GET /orders/{paid}/actions/refund
agent POST /orders/{paid}/notes note=Buyer+called
agent POST /orders/{paid}/actions/compensate credits=10&reason=late
agent POST /orders/{unpaid}{i}/actions/requery
agent GET /cases
agent GET /cases?kind=undelivered&show=unowned
agent GET /cases?show=mine
agent GET /cases?show=closed
agent GET /cases?before=0-99990
agent GET /cases/{case}
agent GET /inbox
agent GET /inbox?receipt=unmatched
agent GET /inbox?number={order}
agent GET /inbox?before={last}
agent GET /incidents
agent GET /approvals
agent GET /preferences
lead GET /approvals
lead GET /approvals?tray=all
lead GET /approvals/303
lead GET /health
lead GET /health?span=week
lead GET /health/alerts
lead GET /health/troubled?week={lastweek}
lead GET /incidents/new
lead GET /incidents/runs
lead GET /incidents/runs/new?state=closed
lead GET /reconciliation
lead GET /runbooks/undelivered
auditor GET /audit
auditor GET /audit?person=agent3@example.com
auditor GET /audit?person=nobody@example.com
auditor GET /audit?order={order}
auditor GET /audit?action=compensate&outcome=approved
auditor GET /audit?action=view-order&outcome=approved
auditor GET /audit?person=agent3@example.com&action=refund
auditor GET /audit?person=lead1@example.com&action=view-order
auditor GET /audit?person=agent3@example.com&action=view-order
auditor GET /audit?person=lead1@example.com&outcome=requested
auditor GET /audit?outcome=approved
auditor GET /audit?outcome=void
auditor GET /audit?from={day}&to={day}
auditor GET /audit?before={last}
auditor GET /audit/entries/{n}
auditor GET /audit/proof
auditor GET /audit/reports/value?{quarter}
auditor GET /audit/reports/pairs?{quarter}
auditor GET /audit/reports/beneficiaries?{quarter}
auditor GET /audit/reports/refusals?{quarter}
auditor GET /audit/reports/roles?{quarter}
auditor GET /audit/reports/dormant
admin GET /admin
admin GET /admin/keys
admin GET /admin/products
admin GET /admin/prices
admin GET /admin/rules
anyone GET /login
anyone GET /pay/{token}/status
anyone GET /pay/{token}/status.json
anyone GET /pay/{token}/check
anyone GET /pay/{done}/status
api GET /api/v1/orders/{order}
api GET /api/v1/users/{user}/orders
api GET /api/v1/users/whale/orders?limit=100
api GET /api/v1/users/whale/orders?state=closed
api GET /api/v1/users/whale/balance
api PUT /api/v1/products/p{i} {"name":"x","amount":{run},"currency":"CNY","credits":1}
api POST /api/v1/orders {"order_no":"B{run}-{i}","user_id":"whale","sku":"pack","expires_in":1000000}
api POST /api/v1/orders/B{run}-{i}/payments {"provider":"alipay","method":"page"}
api POST /api/v1/orders/B{run}-{i}/close
api POST /api/v1/usage/holds {"request_id":"h{run}-{i}","user_id":"whale","credits":5}
api POST /api/v1/usage/h{run}-{i}/release
api POST /api/v1/usage {"request_id":"c{run}-{i}","user_id":"whale","credits":5}
api GET /api/v1/usage/{call}
api GET /api/v1/prices
api POST /api/v1/subscriptions {"user_id":"s{run}-{i}","sku":"pro"}
api GET /api/v1/subscriptions/{sub}
api POST /api/v1/agent/bills {"user_id":"bot","sku":"search","resource_id":"r","request_hash":"{i}"}
`
