package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

// The scripts do the least that the same work could: plain prepared statements on the same tables, one after another,
// with the login and the audit entry. They have no HTTP, JSON, signature or verdict.
const (
	login = `SELECT s.* FROM sessions l JOIN staff s ON s.id = l.staff_id WHERE l.token_hash = md5(:client_id::text) AND l.expires_at > now();
`
	look = `INSERT INTO audit (at, actor, role, action, outcome, order_no) VALUES (now(), 'pgbench', 'agent', 'view-order', 'done', 'O' || :n::int);
`

	orderScript = `\set n random(1, :orders)
` + login + `SELECT * FROM orders WHERE order_no = 'O' || :n::int;
SELECT * FROM payments WHERE order_id = :n::int + :first::int;
SELECT * FROM deliveries WHERE order_id = :n::int + :first::int;
`
	orderPageScript = orderScript + `SELECT * FROM events WHERE order_id = :n::int + :first::int ORDER BY id DESC LIMIT 200;
` + look
	userPageScript = `\set n random(0, :orders / 5 - 1)
` + login + `SELECT * FROM accounts WHERE lower(user_id) = 'u' || :n::int;
` + login +
		`SELECT * FROM orders o LEFT JOIN payments p ON p.order_id = o.id WHERE user_id = 'u' || :n::int ORDER BY o.created_at DESC LIMIT 50;
SELECT * FROM ledger WHERE user_id = 'u' || :n::int ORDER BY id DESC LIMIT 50;
` + look
	listScript = `\set n random(0, :orders * 9)
` + login + `SELECT order_no, user_id, name, amount, currency, created_at, ARRAY(SELECT state FROM deliveries WHERE order_id = o.id)
FROM orders o WHERE state = 'paid' AND created_at < now() - :n::int * interval '1 s' ORDER BY created_at DESC, id DESC LIMIT 51;
`
	// It rewrites a paid order, and adds rows that no page and no worker sees.
	noticeScript = `\set n random(1, :orders)
BEGIN;
SELECT * FROM orders o JOIN payments p ON p.order_id = o.id WHERE payment_no = 'PO' || :n::int FOR NO KEY UPDATE OF o;
UPDATE payments SET paid_at = paid_at + '1 us' WHERE payment_no = 'PO' || :n::int;
UPDATE orders SET created_at = created_at + '1 us' WHERE id = :n::int + :first::int;
INSERT INTO events (at, kind, source, detail) VALUES (now(), 'payment.stale', 'notice', repeat('1', 400)::json);
INSERT INTO river_job (kind, queue, args, max_attempts, state, finalized_at) VALUES ('deliver', 'local', '{}', 1, 'completed', now());
COMMIT;
`
)

var transactionsPerSecond = regexp.MustCompile(`tps = ([\d.]+)`)

func (b bench) pgbench(ctx context.Context, script string) float64 {
	command := exec.CommandContext(ctx, "pgbench", "-n", "-M", "prepared", "-c", fmt.Sprint(connections), "-j", "2", "-T", fmt.Sprint(*seconds),
		"-D", fmt.Sprint("orders=", *orders), "-D", fmt.Sprint("first=", firstID), "-f", "-", b.url)
	command.Stdin = strings.NewReader(script)
	out, err := command.CombinedOutput()
	found := transactionsPerSecond.FindSubmatch(out)
	if err != nil || found == nil {
		log.Panicf("pgbench: %v: %s", err, out)
	}
	return must(strconv.ParseFloat(string(found[1]), 64))
}
