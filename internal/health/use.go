package health

import (
	"cmp"
	"context"
	"time"

	"paydesk/internal/postgres"
	"paydesk/internal/webhook"
)

const (
	unusualUse = "unusual_use"
	// mostUseAlerts keeps a change of prices from burying every other alert.
	mostUseAlerts = 5
	// useQuiet is how long a user must have spent nothing for their alert to resolve.
	useQuiet = time.Hour
)

// A user's day is unusual at ?3 times the larger of their own busiest day in four weeks and the shop's median, and ?4 credits at least.
// The median is of a sample of today and yesterday, and needs ten users' days.
const findUnusualUse = `WITH usual AS (SELECT greatest(?4, CASE WHEN count(*) >= 10 THEN ?3 * percentile_disc(0.5) WITHIN GROUP (ORDER BY credits) END) AS credits
		FROM (SELECT sum(credits) AS credits FROM (SELECT * FROM usage_days WHERE day >= CAST(?0 AS date) - 1 LIMIT 1000) s GROUP BY user_id, day) s)
	SELECT coalesce(json_agg(u), '[]') FROM (SELECT * FROM (SELECT user_id, value, greatest((SELECT credits FROM usual), ?3 * (SELECT max(credits) FROM (
			SELECT sum(credits) AS credits FROM usage_days WHERE user_id = t.user_id AND day < ?0 AND day >= CAST(?0 AS date) - 28 GROUP BY day) d)) AS threshold
		FROM (SELECT user_id, sum(credits) AS value FROM usage_days WHERE day = ?0 GROUP BY 1 HAVING sum(credits) >= (SELECT credits FROM usual) AND max(last_at) > ?2) t
		WHERE NOT EXISTS (SELECT FROM alerts WHERE user_id = t.user_id AND (fired_at >= ?1 OR resolved_at IS NULL))) t WHERE value >= threshold
		ORDER BY value DESC LIMIT greatest(0, ?5 - (SELECT count(*) FROM alerts WHERE resolved_at IS NULL AND user_id <> ''))) u`

// watchUse fires at most once a day for a user who spends far more than usual, and resolves when they stop or the day ends.
func (m *Monitor) watchUse(ctx context.Context, tx *postgres.Tx, t Thresholds) error {
	year, month, day := tx.Now.In(m.Zone).Date()
	midnight, quietSince := time.Date(year, month, day, 0, 0, 0, 0, m.Zone), tx.Now.Add(-useQuiet)
	today := midnight.Format(time.DateOnly)
	var over, unusual []webhook.Alert
	err := tx.Read(ctx, &over, `SELECT coalesce(json_agg(a), '[]') FROM alerts a WHERE resolved_at IS NULL AND user_id <> ''
		AND (? OR fired_at < ? OR NOT EXISTS (SELECT FROM usage_days WHERE user_id = a.user_id AND day = ? AND last_at > ?))`, t[unusualUse] == 0, midnight, today, quietSince)
	if err == nil && t[unusualUse] > 0 {
		err = tx.Read(ctx, &unusual, findUnusualUse, today, midnight, quietSince, t[unusualUse], t["least_use"], mostUseAlerts)
	}
	for _, a := range over {
		err = cmp.Or(err, m.resolve(ctx, tx, a))
	}
	for _, a := range unusual {
		a.Rule = unusualUse
		err = cmp.Or(err, m.fire(ctx, tx, a))
	}
	return err
}
