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

const (
	auditorEmail = "auditor@example.com"
	password     = "bench password"
)

// load pays and delivers one order through the real code, and copies it.
func load(ctx context.Context, db *postgres.DB, dir string, keys sandbox.Keys) {
	var loaded bool
	if ok(db.Read(ctx, &loaded, "SELECT to_json(EXISTS (SELECT FROM orders WHERE order_no = 'O1'))")); loaded {
		return
	}
	log.Printf("loading %d orders", *orders)
	slog.SetLogLoggerLevel(slog.LevelWarn)
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	r := must(rig.Start(ctx, db, listener, keys, app.Parts{Config: config.Config{PublicURL: "http://" + listener.Addr().String(), Zone: time.UTC, KeyDir: dir}}))
	ok(r.CreateKey(ctx, "shop"))
	ok(r.Directory.Add(ctx, auditorEmail, authz.Auditor, password))
	ok(r.Call(ctx, http.MethodPut, "/products/pro", `{"name":"Pro 月度会员","amount":9900,"currency":"CNY","credits":3000,"membership_days":30}`, nil))
	ok(r.Call(ctx, http.MethodPost, "/orders", `{"user_id":"model","sku":"pro","order_no":"paid"}`, nil))
	payment := must(r.Checkout(ctx, "paid", `{"provider":"alipay","method":"wap"}`))
	ok(r.Pass(ctx, 8*time.Second))
	r.Alipay.SetFaults(sandbox.Faults{Repeat: 1})
	ok(r.Alipay.Pay(payment.No))
	ok(r.Pass(ctx, 0))
	ok(r.Stop())

	must(db.Long.ExecContext(ctx, `SET session_replication_role = replica;
		INSERT INTO accounts SELECT 'u' || n, 5 * credits, member_until FROM generate_series(0, ?0 / 5 - 1) n, accounts;`+copyOrders+`
		INSERT INTO deliveries SELECT c.* FROM generate_series(1, ?0) n, deliveries t,
			jsonb_populate_record(t, jsonb_build_object('order_id', ?1 + n, 'key', t.key || n)) c WHERE t.order_id = 1;
		INSERT INTO ledger (key, user_id, order_id, at, kind, credits, days, balance, member_until)
			SELECT key || n, 'u' || n % (?0 / 5), ?1 + n, at, kind, credits, days, balance, member_until FROM generate_series(1, ?0) n, ledger WHERE order_id = 1;
		INSERT INTO audit (at, actor, role, address, action, outcome, order_no)
			SELECT now() - (?0 - n) * interval '10 s', 'agent' || n % 20 || '@example.com', 'agent', '10.0.0.1', 'view-order', 'done', 'O' || n FROM generate_series(1, ?0) n;
		INSERT INTO audit (at, actor, role, action, outcome, order_no, user_id, request_id, requester, approver, credits, reason, ticket)
			SELECT now() - (?0 - n) * interval '10 s', CASE step WHEN 'requested' THEN agent ELSE lead END, 'lead', 'compensate', step, 'O' || n, 'u' || n % (?0 / 5), n,
				agent, CASE step WHEN 'requested' THEN '' ELSE lead END, 200, '生成结果异常，安抚用户', 'T-' || n
			FROM generate_series(1, ?0, 101) n, unnest('{requested,approved,done}'::text[]) step,
				concat('agent', n % 20, '@example.com') agent, concat('lead', n % 3, '@example.com') lead;
		RESET session_replication_role`, *orders, 1, "O", "{}", "{}", 100))
	started := time.Now()
	sealed := must(r.Jobs.Sealer.Seal(ctx))
	log.Printf("sealed %.0f audit entries a second", float64(sealed.N)/time.Since(started).Seconds())
	must(db.Long.ExecContext(ctx, "VACUUM ANALYZE"))
}

// copyOrders makes ?0 copies of order 1, with ids after ?1 and numbers that start with ?2. ?3 and ?4 change
// the order and its payment, and its first ?5 events come along.
const copyOrders = `
	INSERT INTO orders SELECT c.* FROM generate_series(1, ?0) n, orders t, jsonb_populate_record(t, jsonb_build_object(
		'id', ?1 + n, 'order_no', ?2 || n, 'token', md5(?2 || n), 'user_id', 'u' || n % (?0 / 5), 'paid_by', 'P' || ?2 || n,
		'created_at', now() - (?0 - n) * interval '10 s') || CAST(?3 AS jsonb)) c WHERE t.id = 1;
	INSERT INTO payments SELECT c.* FROM generate_series(1, ?0) n, payments t, jsonb_populate_record(t, jsonb_build_object(
		'order_id', ?1 + n, 'payment_no', 'P' || ?2 || n, 'trade_no', md5(?2 || n)) || CAST(?4 AS jsonb)) c WHERE t.order_id = 1;
	INSERT INTO events (order_id, at, kind, source, actor, code, payment_no, state, mark, provider, detail)
		SELECT ?1 + n, t.at - (?0 - n) * interval '10 s', t.kind, t.source, t.actor, t.code, CASE WHEN t.payment_no <> '' THEN 'P' || ?2 || n ELSE '' END, t.state, t.mark, t.provider, t.detail
		FROM generate_series(1, ?0) n, LATERAL (SELECT * FROM events WHERE order_id = 1 AND n > 0 ORDER BY id LIMIT ?5) t;
	SELECT setval('orders_id_seq', ?1 + ?0);`

// signNotices adds orders that are being paid, and gives the notice that pays each, and how their numbers start.
func signNotices(ctx context.Context, db *postgres.DB, keys sandbox.Keys) ([]string, string) {
	var lastID int64
	ok(db.Read(ctx, &lastID, "SELECT to_json(max(id)) FROM orders"))
	prefix, due := fmt.Sprintf("N%dX", lastID), time.Now().Add(time.Hour).Format(time.RFC3339)
	must(db.Long.ExecContext(ctx, copyOrders, *notices, lastID, prefix,
		`{"state":"paying","paid_by":"","paid_at":null,"due_at":"`+due+`"}`, `{"state":"processing","trade_no":"","paid_at":null,"notices":0}`, 4))

	alipay := sandbox.NewAlipay(keys, time.Now)
	signed := make([]string, *notices)
	repeat(runtime.NumCPU(), *notices, func() func(int) {
		return func(i int) {
			no := fmt.Sprint("P", prefix, i+1)
			signed[i] = alipay.Sign(alipay.Notice(sandbox.Trade{OutTradeNo: no, TradeNo: "2027" + no, Status: "TRADE_SUCCESS", Amount: "99.00", PaidAt: time.Now()}))
		}
	})
	return signed, prefix
}
