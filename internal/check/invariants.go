package check

const (
	orders   = "SELECT 'order ' || o.order_no FROM orders o "
	payments = "SELECT 'payment ' || p.payment_no || ' of order ' || o.order_no FROM payments p JOIN orders o ON o.id = p.order_id "
	refunds  = "SELECT 'refund ' || f.refund_no || ' of order ' || o.order_no FROM refunds f JOIN orders o ON o.id = f.order_id "
	owed     = "SELECT d.kind || ' of order ' || o.order_no FROM deliveries d JOIN orders o ON o.id = d.order_id "
	entries  = "SELECT 'ledger entry ' || l.key FROM ledger l "
	requests = "SELECT 'request ' || r.id FROM requests r "
	live     = "p.state IN ('queued', 'processing', 'unknown')"
	// claimed is what our refunds have taken, or may yet take, from payment p.
	claimed = "(SELECT coalesce(sum(amount), 0) FROM refunds WHERE order_id = p.order_id AND payment_no = p.payment_no AND state <> 'failed')"
	// gone is true if all of payment p has gone back, or is on its way.
	gone = "(greatest(p.foreign_total, p.outside + " + claimed + ") >= p.amount)"
)

// unowned is true if order o has no case of the given kinds that is open, or that two people dismissed.
func unowned(kinds string) string {
	return " NOT EXISTS (SELECT FROM cases c WHERE c.order_id = o.id AND (c.closed_at IS NULL OR c.resolution = 'dismissed') AND c.kind IN (" + kinds + ")) "
}

// neverOpened is true if order o has never had a case of the kind.
func neverOpened(kind string) string {
	return " NOT EXISTS (SELECT FROM cases c WHERE c.order_id = o.id AND c.kind = '" + kind + "') "
}

var invariants = []invariant{
	{1, "it succeeded, but bought nothing, is not refunded and has no case", payments + `WHERE p.state = 'succeeded'
		AND o.paid_by <> p.payment_no AND (p.next_query_at IS NULL OR o.due_at IS NULL) AND NOT ` + gone + `
		AND` + unowned("'paid_twice', 'paid_after_cancel', 'mismatch', 'outcome_overdue', 'refund_failed'") + "AND o.reason <> 'written_off'"},
	{1, "a message about it did not match, and no case was opened", orders +
		"WHERE o.id IN (SELECT order_id FROM events WHERE kind = 'payment.mismatch') AND" + neverOpened("mismatch")},
	{1, "it was refunded outside Paydesk, and no case was opened", payments + "WHERE p.reported > 0 AND (p.outside + p.foreign_total > 0 OR p.reported > " + claimed + ") AND" + neverOpened("refunded_outside") +
		"AND (o.request_hash <> 'imported' OR p.outside < p.amount)"},
	{1, "it is paid, but an entitlement has no delivery", orders + `
		LEFT JOIN (SELECT order_id, count(*) AS n FROM deliveries GROUP BY 1) d ON d.order_id = o.id
		WHERE o.state = 'paid' AND coalesce(d.n, 0) <> (o.credits > 0)::int + (o.membership_days > 0)::int + o.webhook::int + (o.service_id <> '')::int`},
	{1, "it is undelivered, with no next attempt and no case", owed + `WHERE d.state IN ('pending', 'failed')
		AND (d.state = 'failed' OR d.next_attempt_at IS NULL) AND` + unowned("'undelivered'")},
	{1, "it was cancelled with no refund, and nothing given in its place", owed + `JOIN payments p ON p.payment_no = o.paid_by
		WHERE d.state = 'cancelled' AND NOT ` + gone + " AND" + unowned("'undelivered', 'refund_failed'") + `
		AND NOT EXISTS (SELECT FROM requests r WHERE r.order_id = o.id AND r.state = 'done' AND r.params->>'in_place' = 'true')`},
	{1, "its outcome is open, with no next query and no case", payments + "WHERE " + live + `
		AND (p.next_query_at IS NULL OR o.due_at IS NULL) AND o.reason <> 'written_off' AND` + unowned("'outcome_overdue', 'mismatch'")},
	{1, "it is unfinished, with no timer and no case", orders + `WHERE o.state NOT IN ('paid', 'closed') AND o.due_at IS NULL
		AND NOT EXISTS (SELECT FROM cases c WHERE c.order_id = o.id AND c.closed_at IS NULL)`},
	{1, "its list of cases and its own record of them differ", orders + `LEFT JOIN (SELECT DISTINCT ON (order_id) order_id, kind FROM cases
		WHERE closed_at IS NULL ORDER BY order_id, id DESC) c ON c.order_id = o.id WHERE o.open_case IS DISTINCT FROM c.kind`},
	{1, "its sums differ from its cases", `SELECT 'the queue ' || kind FROM (SELECT kind, currency, count, amount FROM case_changes
		UNION ALL SELECT kind, currency, -1, -amount FROM cases WHERE closed_at IS NULL) c GROUP BY kind, currency HAVING sum(count) <> 0 OR sum(amount) <> 0`},
	{1, "it matched no payment and has no case", `SELECT 'the notice of payment ' || e.payment_no FROM events e WHERE e.receipt = 'unmatched'
		AND NOT EXISTS (SELECT FROM cases c WHERE c.order_id IS NULL AND c.trade_no = coalesce(e.detail->>'trade_no', e.payment_no))`},
	{1, "its money was attached to no order", `SELECT 'case ' || c.id FROM cases c WHERE c.resolution = 'attached'
		AND NOT EXISTS (SELECT FROM payments p WHERE p.payment_no = c.payment_no)`},
	{1, "it is unfinished, with no next attempt and no case", refunds + `WHERE f.state IN ('pending', 'unknown')
		AND (f.next_at IS NULL OR o.due_at IS NULL) AND NOT EXISTS (
			SELECT FROM cases c WHERE c.order_id = o.id AND c.kind = 'refund_unknown' AND c.closed_at IS NULL)`},
	{1, "it failed, was not made again, and has no case", refunds + `JOIN payments p USING (payment_no) WHERE f.state = 'failed' AND p.state = 'succeeded' AND o.reason <> 'settled' AND f.amount > (
		SELECT coalesce(sum(amount), 0) FROM refunds later WHERE later.order_id = o.id AND later.payment_no = f.payment_no
			AND later.seq > f.seq AND later.state <> 'failed') AND NOT ` + gone + " AND" + unowned("'refund_failed'")},

	{1, "it may still be charged, and nothing will ask about it", `SELECT 'subscription ' || subscription_no FROM subscriptions
		WHERE due_at IS NULL AND (state NOT IN ('cancelled', 'expired') OR awaited_refund <> '')`},
	{2, "it is recorded on more than one payment", `SELECT 'trade ' || trade_no FROM payments WHERE trade_no <> '' AND state = 'succeeded'
		AND lower(trade_no) IN (SELECT lower(trade_no) FROM payments WHERE method IN ('subscription', 'agent')) GROUP BY provider, trade_no HAVING count(*) > 1`},
	{2, "the provider was told that it was served, and it was not", owed + "WHERE d.kind = 'resource' AND d.state = 'delivered' AND d.collected_at IS NULL"},
	{2, "it is paid without a payment that succeeded", orders + `WHERE o.state = 'paid' AND NOT EXISTS (
		SELECT FROM payments p WHERE p.payment_no = o.paid_by AND p.order_id = o.id AND p.state = 'succeeded'
			AND (p.amount = o.amount OR o.reason = 'settled'))`},
	{2, "its order is not paid", owed + "WHERE o.state <> 'paid'"},
	{2, "its chain of replacements was delivered more than once", orders + `WHERE o.id IN (
		SELECT coalesce(first_id, id) FROM orders WHERE state = 'paid' AND reason <> 'settled' GROUP BY 1 HAVING count(*) > 1)`},
	{2, "it has more than one live payment", orders + "JOIN payments p ON p.order_id = o.id WHERE " + live + " GROUP BY o.id HAVING count(*) > 1"},
	{2, "it is delivered, but the ledger does not hold what was sold", owed + `WHERE d.state = 'delivered' AND d.kind IN ('credits', 'membership')
		AND NOT EXISTS (SELECT FROM ledger l WHERE l.key = d.key AND l.user_id = o.user_id
			AND l.credits = CASE d.kind WHEN 'credits' THEN o.credits ELSE 0 END
			AND l.days = CASE d.kind WHEN 'membership' THEN o.membership_days ELSE 0 END)`},
	{2, "it is a purchase that no delivery accounts for", entries + `WHERE l.kind = 'purchase' AND NOT EXISTS (
		SELECT FROM deliveries d WHERE d.order_id = l.order_id AND d.key = l.key AND d.state = 'delivered')`},
	{2, "the balance or membership differs from the ledger", `SELECT 'user ' || a.user_id FROM accounts a
		LEFT JOIN (SELECT user_id, sum(credits) AS credits, max(id) AS last FROM ledger GROUP BY 1) s USING (user_id)
		LEFT JOIN ledger l ON l.user_id = a.user_id AND l.id = s.last
		WHERE a.credits <> coalesce(s.credits, 0) OR a.member_until IS DISTINCT FROM l.member_until`},
	{2, "its running balance is not the sum of the entries up to it", `SELECT 'ledger entry ' || key FROM (
		SELECT key, balance, sum(credits) OVER (PARTITION BY user_id ORDER BY id) AS due FROM ledger) l WHERE balance <> due`},
	{2, "the call and the ledger do not agree", `SELECT 'usage ' || coalesce(u.request_id, l.key) FROM (SELECT * FROM usage WHERE state = 'charged') u
		FULL JOIN (SELECT * FROM ledger WHERE kind = 'usage') l ON l.key = 'usage:' || u.request_id
		WHERE (u.user_id, u.credits, u.balance) IS DISTINCT FROM (l.user_id, -l.credits, l.balance)`},
	{2, "it was not charged at its version of the price", `SELECT 'usage ' || request_id FROM usage u LEFT JOIN prices p ON (p.model, p.version) = (u.model, u.billing_version)
		WHERE billing_version > 0 AND ((u.input, u.cached_input, u.output) IS DISTINCT FROM (p.input, p.cached_input, p.output)
			OR credits + shortfall <> ceil(((input_tokens - cached_tokens) * u.input + cached_tokens * u.cached_input + output_tokens * u.output) * 0.000001))`},
	{2, "the daily sums differ from the calls", `SELECT 'user ' || user_id FROM (SELECT user_id, credits FROM usage_days UNION ALL SELECT user_id, -credits FROM usage) u
		GROUP BY user_id HAVING sum(credits) <> 0`},
	{2, "more is refunded than it brought", payments + "WHERE p.payment_no IN (SELECT payment_no FROM refunds) AND " + claimed + " > p.amount"},
	{2, "the ledger does not hold what it takes back", refunds + `
		WHERE (CASE WHEN f.state = 'failed' THEN (0::bigint, 0) ELSE (-f.credits, -f.days) END) <>
			(SELECT (coalesce(sum(credits), 0)::bigint, coalesce(sum(days), 0)::int) FROM ledger WHERE key IN (f.refund_no, f.refund_no || '_restored'))`},
	{2, "it is still to be delivered, though all its money went back", owed + `JOIN payments p ON p.payment_no = o.paid_by
		WHERE d.state IN ('pending', 'failed') AND ` + gone},

	{3, "it is closed or failed without a definite answer from the provider", payments + `WHERE p.state IN ('closed', 'failed')
		AND NOT EXISTS (SELECT FROM events e WHERE e.order_id = o.id AND e.payment_no = p.payment_no
			AND e.kind IN ('payment.closed', 'payment.declined', 'payment.disowned', 'payment.attached', 'order.imported'))`},
	{3, "its order expired or failed while its outcome is open", payments + "WHERE " + live + " AND (o.state = 'failed' OR o.reason = 'expired')"},
	{3, "it ended without a definite answer from the provider", refunds + `WHERE f.state IN ('succeeded', 'failed') AND NOT EXISTS (
		SELECT FROM events e WHERE e.order_id = o.id AND e.detail->>'refund_no' = f.refund_no
			AND (e.kind = 'refund.' || f.state OR (e.kind = 'refund.given_up' AND f.state = 'failed')))`},

	{4, "it is compensation that no approved request accounts for", entries + `WHERE l.kind = 'compensation' AND NOT EXISTS (
		SELECT FROM requests r WHERE 'request_' || r.id = l.key AND r.order_id = l.order_id AND r.state = 'done'
			AND coalesce((r.params->>'credits')::bigint, 0) = l.credits AND coalesce((r.params->>'days')::int, 0) = l.days)`},
	{4, "it ran without approval, past its maker's allowance", `SELECT 'request ' || r.id FROM (SELECT *,
			sum((params->>'credits')::bigint) OVER day AS credits, sum((params->>'days')::bigint) OVER day AS days
			FROM requests WHERE action = 'compensate' AND NOT needs_approval AND state = 'done'
			WINDOW day AS (PARTITION BY requester_id ORDER BY created_at RANGE '23:59:59' PRECEDING)) r
		LEFT JOIN rules u ON u.version = (r.rule->>'version')::int WHERE u.version IS NULL OR r.params->>'in_place' = 'true'
			OR (r.params->>'credits' IS NOT NULL AND r.credits > CASE r.requester_role WHEN 'lead' THEN lead_credits ELSE agent_credits END)
			OR (r.params->>'days' IS NOT NULL AND r.days > CASE r.requester_role WHEN 'lead' THEN lead_days ELSE agent_days END)`},
	{4, "it made a lead or an API key without approval", requests + `WHERE r.target <> '' AND r.state = 'done' AND NOT r.needs_approval
		AND (r.action = 'create-api-key' OR r.params->>'role' = 'lead')`},
	{4, "it takes back what no refund or approved request accounts for", entries + `WHERE l.kind IN ('refund', 'restored', 'adjustment')
		AND NOT EXISTS (SELECT FROM refunds f WHERE f.order_id = l.order_id AND l.key IN (f.refund_no, f.refund_no || '_restored'))
		AND NOT EXISTS (SELECT FROM requests r WHERE 'request_' || r.id = l.key AND r.state = 'done' AND r.needs_approval
			AND coalesce((r.params->>'take_credits')::bigint, 0) = -l.credits AND coalesce((r.params->>'take_days')::int, 0) = -l.days)`},
	{4, "it is not what was approved", refunds + `WHERE NOT EXISTS (
		SELECT FROM requests r WHERE r.id = f.request_id AND r.state = 'done' AND r.needs_approval AND r.params->>'payment_no' = f.payment_no
			AND (r.params->'money'->>'amount')::bigint = f.amount AND coalesce((r.params->>'take_credits')::bigint, 0) = f.credits
			AND coalesce((r.params->>'take_days')::int, 0) = f.days)`},
	{4, "its review was ended without an approved request", orders + `WHERE o.reason IN ('settled', 'written_off') AND NOT EXISTS (
		SELECT FROM requests r WHERE r.order_id = o.id AND r.state = 'done' AND r.needs_approval AND r.action IN ('settle', 'dismiss'))`},
	{4, "it held money, and was ended without an approved request", `SELECT 'case ' || c.id FROM cases c
		WHERE c.amount > 0 AND c.closed_at IS NOT NULL AND c.resolution <> 'cause_gone' AND NOT EXISTS (
			SELECT FROM requests r WHERE r.case_id = c.id AND r.state = 'done' AND r.needs_approval) AND NOT (c.resolution = 'settled' AND EXISTS (
			SELECT FROM requests r WHERE r.order_id = c.order_id AND r.state = 'done' AND r.needs_approval AND r.action = 'settle'))`},
	{4, "it is not what its bulk run was approved for", requests + `JOIN runs b ON b.id = r.run_id WHERE NOT EXISTS (
		SELECT FROM requests a, run_items i WHERE a.id = b.request_id AND a.state = 'done' AND a.target = 'run ' || b.id AND b.action = r.action
			AND (a.requester_id, a.decider_id) = (r.requester_id, r.decider_id) AND (i.run_id, i.order_id) = (b.id, r.order_id) AND i.params::text = r.params::text)`},
	{2, "its bulk run took effect on it twice", orders + `JOIN requests r ON r.order_id = o.id WHERE r.run_id IS NOT NULL AND r.state = 'done'
		AND NOT EXISTS (SELECT FROM refunds WHERE request_id = r.id AND state = 'failed') GROUP BY o.id, r.run_id HAVING count(*) > 1`},
	{2, "its goodwill went twice to one user, or past its budget", `SELECT 'incident ' || i.id FROM incidents i JOIN runs b ON b.incident_id = i.id
		JOIN requests r ON r.run_id = b.id AND r.action = 'compensate' AND r.state = 'done'
		GROUP BY i.id HAVING count(*) > count(DISTINCT r.user_id) OR sum((r.params->>'credits')::bigint) > i.budget`},
	{4, "it ran without the approval of another lead", requests + `WHERE r.state IN ('approved', 'done') AND r.needs_approval
		AND (r.decider_id IS NULL OR r.decider_id = r.requester_id OR r.decider_role <> 'lead')`},
	{4, "it is done, but its compensation or refund does not exist", requests + `WHERE r.state = 'done' AND CASE
		WHEN r.action IN ('compensate', 'adjust') THEN NOT EXISTS (SELECT FROM ledger l WHERE l.key = 'request_' || r.id)
		WHEN r.action = 'refund' OR r.params->>'outcome' = 'refund' THEN NOT EXISTS (SELECT FROM refunds f WHERE f.request_id = r.id) END`},

	{5, "a step of it is missing from the audit log", requests + `
		LEFT JOIN (SELECT request_id, array_agg(outcome) AS steps FROM audit WHERE request_id <> 0 GROUP BY 1) a ON a.request_id = r.id
		WHERE NOT coalesce(a.steps, '{}') @> array_remove(ARRAY['requested',
			CASE WHEN r.decider_id IS NOT NULL AND r.state <> 'rejected' THEN 'approved' END,
			CASE WHEN r.state NOT IN ('pending', 'approved') THEN r.state END], NULL)`},
	{5, "it is a note that the audit log does not have", `SELECT 'event ' || e.id FROM events e WHERE e.kind = 'note.added' AND NOT EXISTS (
		SELECT FROM audit a WHERE a.at = e.at AND a.actor = e.actor AND a.reason = e.detail->>'text')`},
	{5, "its state is not the one that its history ends in", orders + `
		LEFT JOIN (SELECT DISTINCT ON (order_id) order_id, state FROM events WHERE state <> '' ORDER BY order_id DESC, id DESC) e ON e.order_id = o.id
		WHERE o.state IS DISTINCT FROM e.state`},
	// In tgtype, 56 is the bits for delete, update and truncate.
	{5, "the trigger that refuses edits is missing or off", `SELECT 'table ' || name FROM unnest('{audit,events,ledger,prices,products,requests,rules}'::text[]) name
		WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = name::regclass AND tgfoid = 'refuse_change'::regproc
			AND tgtype & 56 = 56 AND tgenabled IN ('O', 'A'))`},
}
