package check

const (
	orders   = "SELECT 'order ' || o.order_no FROM orders o "
	payments = "SELECT 'payment ' || p.payment_no || ' of order ' || o.order_no FROM payments p JOIN orders o ON o.id = p.order_id "
	owed     = "SELECT d.kind || ' of order ' || o.order_no FROM deliveries d JOIN orders o ON o.id = d.order_id "
	entries  = "SELECT 'ledger entry ' || l.key FROM ledger l "
	requests = "SELECT 'request ' || r.id FROM requests r "
	live     = "p.state IN ('queued', 'processing', 'unknown')"
)

// noCase is true if order o has no open case of the given kinds.
func noCase(kinds string) string {
	return " NOT EXISTS (SELECT FROM cases c WHERE c.order_id = o.id AND c.closed_at IS NULL AND c.kind IN (" + kinds + ")) "
}

var invariants = []invariant{
	{1, "it succeeded, but bought nothing and has no case", payments + `WHERE p.state = 'succeeded'
		AND NOT (o.state = 'paid' AND o.paid_by = p.payment_no) AND (p.next_query_at IS NULL OR o.due_at IS NULL)
		AND p.refunded < o.amount AND` + noCase("'paid_twice', 'paid_after_cancel', 'mismatch', 'outcome_overdue'")},
	{1, "a message about it did not match, and no case was opened", orders + `WHERE o.id IN (SELECT order_id FROM events WHERE kind = 'payment.mismatch')
		AND NOT EXISTS (SELECT FROM cases c WHERE c.order_id = o.id AND c.kind = 'mismatch')`},
	{1, "it was refunded outside Paydesk, and no case was opened", payments + `WHERE p.refunded > 0
		AND NOT EXISTS (SELECT FROM cases c WHERE c.order_id = o.id AND c.kind = 'refunded_outside')`},
	{1, "it is paid, but an entitlement has no delivery", orders + `
		LEFT JOIN (SELECT order_id, count(*) AS n FROM deliveries GROUP BY 1) d ON d.order_id = o.id
		WHERE o.state = 'paid' AND coalesce(d.n, 0) <> (o.credits > 0)::int + (o.membership_days > 0)::int + o.webhook::int`},
	{1, "it is undelivered, with no next attempt and no case", owed + `WHERE d.state IN ('pending', 'failed')
		AND (d.state = 'failed' OR d.next_attempt_at IS NULL) AND` + noCase("'undelivered'")},
	{1, "it was cancelled with nothing given in its place", owed + `WHERE d.state = 'cancelled' AND NOT EXISTS (
		SELECT FROM requests r WHERE r.order_id = o.id AND r.state = 'done' AND r.params->>'in_place' = 'true')
		AND NOT EXISTS (SELECT FROM payments p WHERE p.payment_no = o.paid_by AND p.refunded = o.amount)`},
	{1, "its outcome is open, with no next query and no case", payments + "WHERE " + live + `
		AND (p.next_query_at IS NULL OR o.due_at IS NULL) AND` + noCase("'outcome_overdue', 'mismatch'")},
	{1, "it is unfinished, with no timer and no case", orders + `WHERE o.state NOT IN ('paid', 'closed') AND o.due_at IS NULL
		AND NOT EXISTS (SELECT FROM cases c WHERE c.order_id = o.id AND c.closed_at IS NULL)`},
	{1, "it matched no payment and has no case", `SELECT 'the notice of payment ' || e.payment_no FROM events e WHERE e.order_id IS NULL
		AND NOT EXISTS (SELECT FROM cases c WHERE c.order_id IS NULL AND c.trade_no = coalesce(e.detail->>'trade_no', e.payment_no))`},

	{2, "it is paid without a payment that succeeded", orders + `WHERE o.state = 'paid' AND NOT EXISTS (
		SELECT FROM payments p WHERE p.payment_no = o.paid_by AND p.order_id = o.id AND p.state = 'succeeded')`},
	{2, "its order is not paid", owed + "WHERE o.state <> 'paid'"},
	{2, "its chain of replacements was delivered more than once", orders + `WHERE o.id IN (
		SELECT coalesce(first_id, id) FROM orders WHERE state = 'paid' GROUP BY 1 HAVING count(*) > 1)`},
	{2, "it has more than one live payment", orders + "JOIN payments p ON p.order_id = o.id WHERE " + live + " GROUP BY o.id HAVING count(*) > 1"},
	{2, "it is delivered, but the ledger does not hold what was sold", owed + `WHERE d.state = 'delivered' AND d.kind <> 'webhook'
		AND NOT EXISTS (SELECT FROM ledger l WHERE l.key = d.key AND l.user_id = o.user_id
			AND l.credits = CASE d.kind WHEN 'credits' THEN o.credits ELSE 0 END
			AND l.days = CASE d.kind WHEN 'membership' THEN o.membership_days ELSE 0 END)`},
	{2, "it is a purchase that no delivery accounts for", entries + `WHERE l.kind = 'purchase' AND NOT EXISTS (
		SELECT FROM deliveries d WHERE d.order_id = l.order_id AND d.key = l.key AND d.state = 'delivered')`},
	{2, "the balance or membership differs from the ledger", `SELECT 'user ' || a.user_id FROM accounts a
		LEFT JOIN (SELECT user_id, sum(credits) AS credits, max(id) AS last FROM ledger GROUP BY 1) s USING (user_id)
		LEFT JOIN ledger l ON l.user_id = a.user_id AND l.id = s.last
		WHERE a.credits <> coalesce(s.credits, 0) OR a.member_until IS DISTINCT FROM l.member_until`},

	{3, "it is closed or failed without a definite answer from the provider", payments + `WHERE p.state IN ('closed', 'failed')
		AND NOT EXISTS (SELECT FROM events e WHERE e.order_id = o.id AND e.payment_no = p.payment_no
			AND e.kind IN ('payment.closed', 'payment.declined'))`},
	{3, "its order expired or failed while its outcome is open", payments + "WHERE " + live + " AND (o.state = 'failed' OR o.reason = 'expired')"},

	{4, "it is compensation that no approved request accounts for", entries + `WHERE l.kind = 'compensation' AND NOT EXISTS (
		SELECT FROM requests r WHERE 'request_' || r.id = l.key AND r.order_id = l.order_id AND r.state = 'done' AND r.needs_approval
			AND coalesce((r.params->>'credits')::bigint, 0) = l.credits AND l.days = 0)`},
	{4, "it ran without the approval of another lead", requests + `WHERE r.state IN ('approved', 'done') AND r.needs_approval
		AND (r.decider_id IS NULL OR r.decider_id = r.requester_id OR r.decider_role <> 'lead')`},
	{4, "it is done, but its compensation is not in the ledger", requests + `WHERE r.state = 'done' AND r.action = 'compensate'
		AND NOT EXISTS (SELECT FROM ledger l WHERE l.key = 'request_' || r.id)`},

	{5, "a step of it is missing from the audit log", requests + `
		LEFT JOIN (SELECT request_id, array_agg(outcome) AS steps FROM audit WHERE request_id <> 0 GROUP BY 1) a ON a.request_id = r.id
		WHERE NOT coalesce(a.steps, '{}') @> array_remove(ARRAY['requested',
			CASE WHEN r.decider_id IS NOT NULL AND r.state <> 'rejected' THEN 'approved' END,
			CASE WHEN r.state NOT IN ('pending', 'approved') THEN r.state END], NULL)`},
	{5, "its state is not the one that its history ends in", orders + `
		LEFT JOIN (SELECT DISTINCT ON (order_id) order_id, state FROM events WHERE state <> '' ORDER BY order_id DESC, id DESC) e ON e.order_id = o.id
		WHERE o.state IS DISTINCT FROM e.state`},
	// In tgtype, 56 is the bits for delete, update and truncate.
	{5, "the trigger that refuses edits is missing or off", `SELECT 'table ' || name FROM unnest('{audit,events,ledger,products,requests}'::text[]) name
		WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = name::regclass AND tgfoid = 'refuse_change'::regproc
			AND tgtype & 56 = 56 AND tgenabled IN ('O', 'A'))`},
}
