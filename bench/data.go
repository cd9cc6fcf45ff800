package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"time"

	"paydesk/internal/app"
	"paydesk/internal/authz"
	"paydesk/internal/config"
	"paydesk/internal/postgres"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

const password = "bench password"

// The models are orders 1 to 5, made by the real code. Every other order is a copy of one.
const (
	// Of ten orders two expire unpaid and one is undelivered, with a case, until there are 100,000 of those. One in 101 was compensated.
	modelOf = `CASE WHEN n % 10 = 0 AND n > ?0 - 1000000 THEN 4 WHEN n % 10 IN (1, 2) THEN 3 WHEN n % 101 = 0 THEN 5 WHEN n % 10 < 6 THEN 1 ELSE 2 END`
	// The whale has 20,000 orders and as many model calls. The other users have five orders each, far apart.
	userOf = `CASE WHEN n % 50 = 3 AND n > ?0 - 1000000 THEN 'whale' ELSE 'u' || abs(hashint8(n)::bigint) % (?0 / 5) END`
	// firstID is past the models' own.
	firstID = 1000
)

var people = map[authz.Role]int{authz.Agent: 16, authz.Lead: 2, authz.Auditor: 1, authz.Admin: 1}

func email(role authz.Role, n int) string { return fmt.Sprint(role, n, "@example.com") }

func load(ctx context.Context, db *postgres.DB, dir string, keys sandbox.Keys) {
	if count(ctx, db, "orders WHERE order_no = 'O1'") > 0 {
		return
	}
	started := time.Now()
	r := makeModels(ctx, db, dir, keys)
	// Building indexes afterwards is several times faster than keeping them up.
	var indexes []struct{ Name, Definition string }
	ok(db.Read(ctx, &indexes, `SELECT json_agg(json_build_object('name', indexname, 'definition', indexdef)) FROM pg_indexes
		WHERE schemaname = 'public' AND tablename IN ('orders', 'payments', 'deliveries', 'events', 'ledger', 'usage', 'audit') AND indexname <> 'audit_unsealed'
			AND indexname <> 'audit_sealed' AND indexname NOT IN (SELECT conname FROM pg_constraint)`))
	var drops, builds []string
	for _, index := range indexes {
		drops, builds = append(drops, "DROP INDEX "+index.Name), append(builds, index.Definition)
	}
	inParallel(ctx, db, drops...)
	c := copier{ctx, db, fmt.Sprintf("(SELECT n, %d + n AS id, 'O' || n AS no, %s AS model, %s AS who, (?0 - n) * interval '10 s' + '1 hour' AS age FROM generate_series(1::bigint, ?0) n) c", firstID, modelOf, userOf)}
	inParallel(ctx, db, c.events(""), c.ledger(), c.orders(""), c.payments(""), c.rest(), c.audit())
	log.Printf("%.0f s: copied %d orders", time.Since(started).Seconds(), *orders)
	sealing := time.Now()
	sealed := must(r.Jobs.Sealer.Seal(ctx))
	log.Printf("sealed %.0f audit entries a second", float64(sealed.N)/time.Since(sealing).Seconds())
	inParallel(ctx, db, builds...)
	inParallel(ctx, db, fmt.Sprintf(`SELECT setval('orders_id_seq', %d), setval('requests_id_seq', ?0), setval('ledger_id_seq', (SELECT max(id) FROM ledger));
		INSERT INTO events (order_id, at, kind, source, code, payment_no, detail) SELECT %d, now(), kind, source, code, payment_no, detail
		FROM (SELECT * FROM events WHERE order_id = 1 AND state = '' AND kind LIKE 'payment%%') e, generate_series(1, 700) n ORDER BY n, id; UPDATE monitor SET tallied_until = NULL`, firstID+*orders, firstID+4))
	must(db.Long.ExecContext(ctx, "VACUUM ANALYZE"))
	ok(r.Jobs.Monitor.Tick(ctx))
	must(db.Long.ExecContext(ctx, "CHECKPOINT"))
	log.Printf("%.0f s: loaded", time.Since(started).Seconds())
}

func count(ctx context.Context, db *postgres.DB, from string) (n int) {
	ok(db.Read(ctx, &n, "SELECT to_json(count(*)) FROM "+from))
	return n
}

// inParallel runs statements on every core, with no triggers. ?0 is the number of orders.
func inParallel(ctx context.Context, db *postgres.DB, statements ...string) {
	repeat(min(runtime.NumCPU(), 4), len(statements), func(int) func(int) {
		return func(i int) {
			must(db.Long.ExecContext(ctx, "SET LOCAL session_replication_role = replica; SET LOCAL work_mem = '1GB';"+statements[i], *orders))
		}
	})
}

func makeModels(ctx context.Context, db *postgres.DB, dir string, keys sandbox.Keys) *rig.Rig {
	slog.SetLogLoggerLevel(slog.LevelError)
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	r := must(rig.Start(ctx, db, listener, keys, app.Parts{Config: config.Config{PublicURL: "http://" + listener.Addr().String(), Zone: must(config.LoadZone("Asia/Shanghai")), KeyDir: dir}}))
	defer func() { ok(r.Stop()) }()
	r.Clock.Set(time.Now().Add(-15 * time.Minute))
	defer r.Clock.Reset()
	ok(r.CreateKey(ctx, "shop"))
	for role, n := range people {
		for i := range n {
			ok(r.Directory.Add(ctx, email(role, i), role, password))
		}
	}
	put := func(path, body string) { ok(r.Call(ctx, http.MethodPut, path, body, nil)) }
	put("/products/pro", `{"name":"Pro 月度会员","amount":9900,"currency":"CNY","credits":3000,"membership_days":30}`)
	put("/products/pack", `{"name":"积分包","amount":990,"currency":"CNY","credits":1000}`)
	put("/products/task", `{"name":"Motion HD","amount":2990,"currency":"CNY","webhook":true}`)
	put("/products/search", `{"name":"Web search","amount":50,"currency":"CNY","service_id":"service"}`)
	put("/prices/doubao", `{"input":1000,"output":8000}`)
	r.Merchant.Refuse(func(string) bool { return true })
	r.Alipay.SetFaults(sandbox.Faults{Repeat: 1})
	for i, sku := range []string{"pro", "pack", "pack", "task", "pack"} {
		no := fmt.Sprint("model", i+1)
		ok(r.Call(ctx, http.MethodPost, "/orders", fmt.Sprintf(`{"user_id":%q,"sku":%q,"order_no":%[1]q,"expires_in":30}`, no, sku), nil))
		payment := must(r.Checkout(ctx, no, `{"provider":"alipay","method":"wap"}`))
		ok(r.Alipay.LogIn(payment.No))
		if ok(r.Pass(ctx, 8*time.Second)); i != 2 {
			ok(r.Alipay.Pay(payment.No))
		}
		ok(r.Pass(ctx, 80*time.Second))
	}
	request := must(must(r.LogIn(ctx, email(authz.Agent, 0), password)).Act(ctx, "model5", "compensate", "credits", "200", "reason", "生成结果异常，安抚用户", "ticket", "T-1"))
	must(must(r.LogIn(ctx, email(authz.Lead, 0), password)).Post(ctx, request+"/approve"))
	ok(r.Alipay.Change(must(r.Subscribe(ctx, "subscriber", "pro")).ID(), sandbox.Sign))
	ok(r.Pass(ctx, time.Minute))
	must(db.ExecContext(ctx, "UPDATE deliveries SET next_attempt_at = NULL; UPDATE subscriptions SET due_at = due_at + '1 year'"))
	return r
}

// signNotices adds orders that are being paid, and gives the notice that pays each, and how their numbers start.
func signNotices(ctx context.Context, db *postgres.DB, keys sandbox.Keys, howMany int) ([]string, string) {
	var lastID int64
	ok(db.Read(ctx, &lastID, "SELECT to_json(setval('orders_id_seq', nextval('orders_id_seq') + ?) - ?)", howMany, howMany))
	prefix := fmt.Sprintf("N%dX", lastID)
	c := copier{ctx, db, fmt.Sprintf("(SELECT n, %d + n AS id, '%s' || n AS no, 2 AS model, 'buyer' || n %% 20000 AS who, (%[3]d - n) * interval '5 ms' AS age FROM generate_series(1::bigint, %[3]d) n) c", lastID, prefix, howMany)}
	inParallel(ctx, db, "INSERT INTO accounts SELECT 'buyer' || n FROM generate_series(0, 19999) n ON CONFLICT DO NOTHING", c.events("AND t.receipt = '' AND t.kind NOT LIKE 'delivery%'"),
		c.orders("state: 'paying'; paid_by: ''; paid_at: NULL; due_at: now() + '1 year'; expires_at: now() + '1 year'"),
		c.payments("state: 'processing'; trade_no: ''; paid_at: NULL; notices: 0; next_query_at: now() + '1 year'"))
	alipay := sandbox.NewAlipay(keys, time.Now)
	signed := make([]string, howMany)
	repeat(runtime.NumCPU(), howMany, func(int) func(int) {
		return func(i int) {
			no := fmt.Sprint("P", prefix, i+1)
			signed[i] = alipay.Sign(alipay.Notice(sandbox.Trade{OutTradeNo: no, TradeNo: "2027" + no, Status: "TRADE_SUCCESS", Amount: "9.90", PaidAt: time.Now()}))
		}
	})
	return signed, prefix
}
