package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/sandbox"
)

// live has workers on. It times deliveries at a steady rate of notices, and then raises the rate until they fall behind.
func (b bench) live(ctx context.Context) {
	site, server := b.serve(ctx)
	defer stop(server)
	agent := cookie(ctx, site, authz.Agent, 0)
	page := work{name: "order page", marker: "Order created", request: func(int, int) string { return get("/orders/"+anyOrder(), agent) }}
	settle := func() {
		for count(ctx, b.db, "(SELECT FROM deliveries WHERE state = 'pending' UNION ALL SELECT FROM audit WHERE seq IS NULL LIMIT 1) d") > 0 {
			time.Sleep(200 * time.Millisecond)
		}
	}
	fmt.Printf("\n%-22s %14s %16s %16s %15s\n", "with workers", "notice p99 ms", "delivery p50 ms", "delivery p99 ms", "page p99 ms")
	for rate, length := 200, 12**seconds; ; rate, length = rate+100, 3**seconds {
		signed, prefix := signNotices(ctx, b.db, b.keys, rate*length)
		settle()
		start := time.Now().Add(100 * time.Millisecond)
		var pages, acknowledged timings
		together(func() { pages = page.paced(ctx, site, 4, 20*length, 20, start) },
			func() { acknowledged = notify(signed).paced(ctx, site, connections, len(signed), rate, start) })
		settle()
		// From when the notice was due to be sent, to the transaction that booked the credits.
		var delivery [2]float64
		ok(b.db.Read(ctx, &delivery, `SELECT to_json(percentile_disc('{0.5,0.99}'::float[]) WITHIN GROUP (ORDER BY
			1000 * (date_part('epoch', delivered_at - ?1) - (split_part(order_no, 'X', 2)::float - 1) / ?2)))
			FROM orders o JOIN deliveries d ON d.order_id = o.id WHERE lower(order_no) LIKE lower(?0) || '%'`, prefix, start, rate))
		fmt.Printf("%4d a second for %2d s %14.1f %16.0f %16.0f %15.1f\n", rate, length, acknowledged.percentile(99), delivery[0], delivery[1], pages.percentile(99))
		if delivery[1] > 1000 {
			break
		}
	}
	fmt.Printf("the server's peak memory: %d MiB\n", peak(server)>>10)
}

// stalled times the console before and while 2,000 queries and 2,000 deliveries wait for a provider and a receiver that never answer.
func (b bench) stalled(ctx context.Context) {
	silent := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	defer func() { ok(silent.Close()) }()
	b.settings = append(slices.Clone(b.settings), "CONSOLE_WEBHOOK_URL=http://"+silent.Addr().String(), "CONSOLE_WEBHOOK_SECRET="+b.world.Merchant.Secret())
	_, prefix := signNotices(ctx, b.db, b.keys, 2000)
	site, server := b.serve(ctx)
	defer stop(server)
	agent := cookie(ctx, site, authz.Agent, 0)
	page := work{name: "order page", marker: "Order created", request: func(int, int) string { return get("/orders/"+anyOrder(), agent) }}
	timed := func(when string) {
		t := page.paced(ctx, site, 4, 60**seconds, 20, time.Now())
		fmt.Printf("%-22s order page p50 %.1f ms, p99 %.1f ms\n", when, t.percentile(50), t.percentile(99))
	}
	fmt.Println()
	timed("all is well:")
	b.world.SetFaults(sandbox.Faults{Drop: true, Timeout: true})
	defer b.world.SetFaults(sandbox.Faults{Drop: true})
	const schedule = `UPDATE payments SET next_query_at = ?1 WHERE order_id IN (SELECT id FROM orders WHERE lower(order_no) LIKE lower(?0) || '%');
		UPDATE orders SET due_at = ?1 WHERE lower(order_no) LIKE lower(?0) || '%';
		UPDATE deliveries SET next_attempt_at = ?1 WHERE order_id IN (SELECT order_id FROM deliveries WHERE state = 'failed' ORDER BY order_id LIMIT 2000)`
	must(b.db.Long.ExecContext(ctx, schedule, prefix, time.Now()))
	timed("both are stalled:")
	must(b.db.Long.ExecContext(ctx, schedule, prefix, time.Now().AddDate(1, 0, 0)))
}
