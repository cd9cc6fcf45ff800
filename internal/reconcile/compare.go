package reconcile

import (
	"context"
	"fmt"
	"strings"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// comparison sets the table listed against our records.
type comparison struct {
	provider.Bill
	id                int64
	provider, account string
	wait              time.Duration
}

// A listed row is matched by its numbers, whatever day we have for it. Ours is 0 unless we have it as succeeded.
// Of two trades under one payment number, only the one that we know is ours.
const matchListed = `ANALYZE listed;
	UPDATE listed l SET payment_no = p.payment_no FROM (SELECT DISTINCT payment_no, trade_no FROM listed l WHERE NOT EXISTS (SELECT FROM payments WHERE payment_no = l.payment_no)) u,
		LATERAL (SELECT payment_no FROM payments WHERE trade_no <> '' AND lower(trade_no) = lower(u.trade_no) AND provider = ?0 LIMIT 1) p
		WHERE (l.payment_no, l.trade_no) = (u.payment_no, u.trade_no);
	CREATE TEMP TABLE compared ON COMMIT DROP AS
	SELECT l.refund, coalesce(p.payment_no, l.payment_no) AS payment_no, l.trade_no, l.refund_no, l.currency, l.theirs, p.order_id,
		CASE WHEN l.refund THEN f.refund_no ELSE p.payment_no END AS number,
		CASE WHEN l.refund THEN f.created_at ELSE p.paid_at END AS earliest, CASE WHEN l.refund THEN f.finished_at ELSE p.paid_at END AS latest,
		CASE WHEN l.refund THEN CASE f.state WHEN 'succeeded' THEN f.amount ELSE 0 END
			WHEN p.state = 'succeeded' AND (twice.payment_no IS NULL OR p.trade_no = l.trade_no) THEN p.amount ELSE 0 END AS ours
	FROM listed l LEFT JOIN refunds f ON f.refund_no = l.refund_no
		LEFT JOIN payments p ON p.payment_no = coalesce(f.payment_no, l.payment_no) AND p.provider = ?0
		LEFT JOIN (SELECT payment_no FROM listed WHERE NOT refund GROUP BY 1 HAVING count(*) > 1) twice ON twice.payment_no = l.payment_no;
	ANALYZE compared (number);
	INSERT INTO bill_edges SELECT number FROM compared WHERE number IS NOT NULL AND NOT coalesce(earliest >= ?1 AND latest < ?2, false) ON CONFLICT DO NOTHING`

// What we have near the period and no bill has listed. It is missing for sure only if every bill that could list it has been seen.
// No bill is known to cover what agents pay.
const findUnlisted = `CREATE TEMP TABLE unlisted ON COMMIT DROP AS
	SELECT u.*, (SELECT currency FROM orders WHERE id = u.order_id), earliest >= ?3 AND latest < ?4 AS sure FROM (
		SELECT false AS refund, payment_no AS number, payment_no, trade_no, '' AS refund_no, order_id, amount AS ours, paid_at AS earliest, paid_at AS latest, provider, account
			FROM payments WHERE state = 'succeeded' AND method <> 'agent' AND paid_at >= ?1 AND paid_at < ?2
		UNION ALL SELECT true, refund_no, payment_no, trade_no, refund_no, f.order_id, f.amount, f.created_at, finished_at, provider, account
			FROM refunds f JOIN payments USING (payment_no) WHERE f.state = 'succeeded' AND finished_at >= ?1 AND finished_at < ?2) u
	WHERE provider = ?0 AND (?5 = '' OR account IN (?5, '', ?6))
		AND NOT EXISTS (SELECT FROM compared WHERE number = u.number) AND NOT EXISTS (SELECT FROM bill_edges WHERE number = u.number)`

const storeDifferences = `INSERT INTO differences (bill_id, provider, class, refund, order_id, payment_no, trade_no, refund_no, theirs, ours, currency, state, due_at)
	SELECT ?0, ?1, class, refund, order_id, payment_no, trade_no, refund_no, theirs, ours, currency, state, CASE state WHEN 'checking' THEN CAST(?3 AS timestamptz) END FROM (
		SELECT d.*, CASE WHEN ?2 <> '' THEN 'left' WHEN EXISTS (SELECT FROM differences e WHERE e.payment_no = d.payment_no AND e.state <> 'left'
			AND (e.provider, e.trade_no, e.refund_no, e.theirs) = (?1, d.trade_no, d.refund_no, d.theirs)) THEN 'known' ELSE 'checking' END AS state
		FROM ((SELECT CASE ours WHEN 0 THEN 'only_theirs' ELSE 'amount' END AS class, refund, order_id, payment_no, trade_no, refund_no, theirs, ours, currency FROM compared WHERE theirs <> ours
			UNION ALL SELECT 'only_ours', refund, order_id, payment_no, trade_no, refund_no, 0, ours, currency FROM unlisted WHERE sure) LIMIT ?4) d) d ORDER BY refund, class, payment_no;
	UPDATE bills SET held = ?2, totals = (SELECT coalesce(json_agg(t), '[]') FROM (SELECT class, refund, currency, count(*) AS count, sum(amount) AS amount FROM (
		SELECT CASE ours WHEN theirs THEN 'matched' WHEN 0 THEN 'only_theirs' ELSE 'amount' END AS class, refund, currency, theirs AS amount FROM compared
		UNION ALL SELECT CASE WHEN sure THEN 'only_ours' ELSE 'edge' END, refund, currency, ours FROM unlisted WHERE sure OR (latest >= ?5 AND latest < ?6)) r GROUP BY 1, 2, 3
		UNION ALL SELECT 'other_methods', false, '', ?7, 0 WHERE ?7 > 0) t) WHERE id = ?0`

func (c comparison) run(ctx context.Context, tx *postgres.Tx) error {
	low, high := c.Since.Add(c.Edge), c.Until.Add(-c.Edge)
	var found struct {
		Before, After bool
		Strangers     int
	}
	tx.Write(matchListed, c.provider, low, high)
	err := tx.Read(ctx, &found, `SELECT json_build_object('before', bool_or(until = ?1), 'after', bool_or(since = ?2),
		'strangers', (SELECT count(*) FROM compared WHERE order_id IS NULL)) FROM bills WHERE provider = ?0 AND held = ''`, c.provider, c.Since, c.Until)
	if err != nil {
		return fmt.Errorf("match the bill: %w", err)
	}
	since, until := c.Since.Add(-c.Edge), c.Until.Add(c.Edge)
	if found.Before {
		low = since
	}
	if found.After {
		high = until
	}
	// Of a bill that is held, the first differences are enough to see why.
	held, most := "", new(maxStrangers)
	switch {
	case c.account != "" && !strings.HasSuffix(c.account, c.Seller):
		held = otherAccount
	case found.Strangers > maxStrangers:
		held = strangers
	default:
		most = nil
	}
	tx.Write(findUnlisted, c.provider, since, until, low, high, c.account, order.NoAccount)
	tx.Write(storeDifferences, c.id, c.provider, held, tx.Now.Add(c.wait), most, c.Since, c.Until, c.Others)
	return nil
}
