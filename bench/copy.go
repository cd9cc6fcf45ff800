package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"paydesk/internal/postgres"
)

// copier writes the statements that copy the models. copies is a table c of n, id, no, model, who and age.
type copier struct {
	ctx    context.Context
	db     *postgres.DB
	copies string
}

// copy inserts for each copy the rows t whose key is its model, and that meet a condition. Changes are "column: SQL; …", the last for a column
// counting. Times move back by the copy's age, and a column changed to DEFAULT is left out.
func (c copier) copy(table, key, condition string, changes ...string) string {
	var columns []struct{ Name, Type string }
	ok(c.db.Read(c.ctx, &columns, "SELECT json_agg(json_build_object('name', column_name, 'type', data_type)) FROM information_schema.columns WHERE table_name = ?", table))
	changed := map[string]string{}
	for change := range strings.SplitSeq(strings.Join(changes, "; "), "; ") {
		column, value, _ := strings.Cut(strings.TrimSpace(change), ": ")
		changed[column] = value
	}
	var names, values []string
	for _, column := range columns {
		value := "t." + column.Name
		if strings.HasPrefix(column.Type, "timestamp") {
			value += " - c.age"
		}
		if value = cmp.Or(changed[column.Name], value); value != "DEFAULT" {
			names, values = append(names, column.Name), append(values, value)
		}
	}
	// The models are read once, and each copy's rows come out together and in order, as they would be written.
	return fmt.Sprintf("WITH models AS MATERIALIZED (SELECT * FROM %s t WHERE %s <= 5 %s) INSERT INTO %[1]s (%[4]s) OVERRIDING SYSTEM VALUE\n"+
		"SELECT %s FROM %s, LATERAL (SELECT * FROM models WHERE %[2]s = c.model OFFSET 0) t;",
		table, key, condition, strings.Join(names, ", "), strings.Join(values, ", "), c.copies)
}

func (c copier) orders(changes string) string {
	return c.copy("orders", "id", "", "id: c.id; order_no: no; token: md5(no); user_id: who; paid_by: CASE WHEN paid_by <> '' THEN 'P' || no ELSE '' END", changes)
}

func (c copier) payments(changes string) string {
	return c.copy("payments", "order_id", "", "order_id: c.id; payment_no: 'P' || no; trade_no: '2027' || lpad(n::text, 24, '0')", changes)
}

func (c copier) events(condition string) string {
	return c.copy("events", "order_id", condition+" ORDER BY id", "id: DEFAULT; order_id: c.id; payment_no: CASE WHEN payment_no <> '' THEN 'P' || no ELSE '' END")
}

func (c copier) rest() string {
	return c.copy("deliveries", "order_id", "", "order_id: c.id; key: key || n") + c.copy("cases", "order_id", "", "id: DEFAULT; order_id: c.id; user_id: who") +
		"DELETE FROM case_changes; INSERT INTO case_changes SELECT kind, currency, count(*), sum(amount) FROM cases WHERE closed_at IS NULL GROUP BY 1, 2;" +
		c.copy("requests", "order_id", "", "id: n; order_id: c.id; user_id: who")
}

// ledger gives every fifth order's user a model call too, and keeps the running balances right.
func (c copier) ledger() string {
	return `CREATE TEMP TABLE entries ON COMMIT DROP AS SELECT * FROM ledger WHERE order_id <= 5;
		INSERT INTO ledger OVERRIDING SYSTEM VALUE SELECT id, key, who, order_id, at, kind, code, credits, days, sum(credits) OVER (PARTITION BY who ORDER BY id), now() + '20 days' FROM (
			SELECT 10 * c.id + t.id AS id, CASE kind WHEN 'compensation' THEN 'request_' ELSE key END || n AS key, who, c.id AS order_id, at - age AS at, kind, code, credits, days
			FROM ` + c.copies + ` JOIN entries t ON t.order_id = model
			UNION ALL SELECT 10 * id + 9, 'usage:req-' || n, who, NULL, now() - age, 'usage', '', -12, 0 FROM ` + c.copies + ` WHERE n % 5 = 3) e ORDER BY id;
		INSERT INTO usage SELECT substr(key, 7), user_id, NULL, 'charged', 0, NULL, 12, 0, balance, 'doubao', 1, 4000, 0, 1000, 1000, 1000, 8000, 9000, at FROM ledger WHERE kind = 'usage';
		INSERT INTO usage_days SELECT user_id, (at AT TIME ZONE 'Asia/Shanghai')::date, 'doubao', -sum(credits), count(*), max(at), max(id) FROM ledger WHERE kind = 'usage' GROUP BY 1, 2;
		INSERT INTO accounts SELECT user_id, sum(credits), max(member_until) FROM ledger GROUP BY 1 ON CONFLICT DO NOTHING;
		INSERT INTO accounts SELECT 'u' || n FROM generate_series(0, ?0 / 5 - 1) n ON CONFLICT DO NOTHING`
}

// audit has a look at each order, and the three steps of each compensation.
func (c copier) audit() string {
	return `INSERT INTO audit (at, actor, role, address, action, outcome, order_no, user_id, request_id, requester, approver, credits, reason, ticket)
		SELECT now() - age, 'agent' || n % 16 || '@example.com', 'agent', '10.0.0.1', 'view-order', 'done', no, '', 0, '', '', 0, '', '' FROM ` + c.copies + `
		UNION ALL SELECT now() - age, CASE step WHEN 'requested' THEN agent ELSE lead END, 'lead', '10.0.0.2', 'compensate', step, no, who, n,
			agent, CASE step WHEN 'requested' THEN '' ELSE lead END, 200, '生成结果异常，安抚用户', 'T-' || n
		FROM ` + c.copies + `, unnest('{requested,approved,done}'::text[]) step, concat('agent', n % 16, '@example.com') agent, concat('lead', n % 2, '@example.com') lead
		WHERE model = 5 ORDER BY 1`
}
