package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"sync/atomic"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/postgres"
	"paydesk/internal/rig"
)

const (
	connections = 16
	notices     = 12_000
)

// rates drives the main work at 16 connections, each with a login of its own, beside pgbench.
func (b bench) rates(ctx context.Context) {
	must(b.db.Long.ExecContext(ctx, "VACUUM")) // Or the server would tidy up after an earlier run, in the middle of this one.
	site, server := b.serve(ctx, "--no-workers")
	defer stop(server)
	var agents []string
	for i := range connections {
		agents = append(agents, cookie(ctx, site, authz.Agent, i))
	}
	key, run := "Authorization: Bearer "+site.APIKey, time.Now().UnixNano()
	var calls atomic.Int64
	var payers []string
	ok(b.db.Read(ctx, &payers, "SELECT to_json(ARRAY(SELECT user_id FROM accounts WHERE credits > 100 LIMIT 100000))"))
	fmt.Printf("\n%-28s %10s %8s %8s %10s %6s\n", "16 connections", "per second", "p50 ms", "p99 ms", "pgbench", "share")
	report := func(w work, t timings) {
		fmt.Printf("%-28s %10.0f %8.1f %8.1f", w.name, t.rate(), t.percentile(50), t.percentile(99))
		if w.script != "" {
			own := b.pgbench(ctx, w.script)
			fmt.Printf(" %10.0f %5.0f%%", own, 100*t.rate()/own)
		}
		fmt.Println()
	}
	for _, w := range []work{
		{name: "order page", marker: "Order created", script: orderPageScript, request: func(c, _ int) string { return get("/orders/"+anyOrder(), agents[c]) }},
		{name: "search, then user page", marker: "Statement", script: userPageScript, request: func(c, _ int) string { return get("/search?q="+anyUser(), agents[c]) }},
		{name: "order list by state", marker: "Next page", script: listScript, request: func(c, _ int) string {
			// Each request starts at a random place in the list.
			from := postgres.Cursor{At: time.Now().Add(-time.Duration(rand.IntN(*orders*9/10)) * 10 * time.Second), ID: 1}
			return get("/orders?state=paid&before="+from.String(), agents[c])
		}},
		{name: "order as JSON", marker: "checkout_url", script: orderScript, request: func(int, int) string { return get("/api/v1/orders/"+anyOrder(), key) }},
		{name: "usage charged", marker: "charged", request: func(int, int) string {
			return send("POST", "/api/v1/usage", key, fmt.Sprintf(`{"request_id":"%d-%d","user_id":%q,"model":"doubao","usage":{"prompt_tokens":900}}`, run, calls.Add(1), payers[rand.IntN(len(payers))]))
		}},
	} {
		if wanted(w.name) {
			w.run(ctx, site, connections, 0) // Warms the caches.
			report(w, w.run(ctx, site, connections, 0))
		}
	}
	if wanted("signed notice") {
		signed, prefix := signNotices(ctx, b.db, b.keys, notices)
		w := notify(signed)
		timed := w.run(ctx, site, connections, notices)
		if unpaid := count(ctx, b.db, "orders WHERE state = 'paying' AND starts_with(order_no, '"+prefix+"')"); unpaid != 0 {
			log.Panicf("%d acknowledged notices left their order unpaid", unpaid)
		}
		report(w, timed)
	}
	if wanted("audit export") {
		b.export(ctx, site)
	}
	fmt.Printf("%-28s %10d MiB\n", "the server's peak memory", peak(server)>>10)
}

func notify(signed []string) work {
	return work{name: "signed notice", marker: "success", script: noticeScript, request: func(_, i int) string {
		return send("POST", "/callbacks/alipay", "Accept: */*", signed[i])
	}}
}

type lineCounter int

func (n *lineCounter) Write(p []byte) (int, error) {
	*n += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

func (b bench) export(ctx context.Context, site *rig.Rig) {
	auditor := must(site.LogIn(ctx, email(authz.Auditor, 0), password))
	must(auditor.Get(ctx, "/audit/checkpoint")) // Seals the looks, as a worker would have.
	var rows, copied lineCounter
	started := time.Now()
	reply, err := (&http.Client{Jar: auditor.Jar}).Do(must(http.NewRequestWithContext(ctx, http.MethodGet, site.URL+"/audit/export", nil)))
	ok(err)
	must(io.Copy(&rows, reply.Body))
	ok(reply.Body.Close())
	rate := float64(rows) / time.Since(started).Seconds()
	if want := count(ctx, b.db, "audit"); int(rows) != want+1 {
		log.Panicf("the export has %d lines for %d entries", rows, want)
	}
	psql := exec.CommandContext(ctx, "psql", b.url, "-c", `COPY (SELECT seq, at, request_id, case_id, credits, days, amount, currency, actor, role, address, action, outcome, order_no,
		user_id, requester, approver, reason, ticket, before, after, detail, target, requester_role, approver_role, rule FROM audit ORDER BY seq) TO STDOUT (FORMAT csv)`)
	psql.Stdout, started = &copied, time.Now()
	ok(psql.Run())
	own := float64(copied) / time.Since(started).Seconds()
	fmt.Printf("%-28s %10.0f %17s %10.0f %5.0f%%\n", "audit export, CSV rows", rate, "", own, 100*rate/own)
}
