package action

import (
	"context"
	"fmt"

	"paydesk/internal/money"
	"paydesk/internal/search"
)

// Precedents are what a user was given or refunded before, and what colleagues are asking for now.
type Precedents struct {
	Credits  int64          `json:"credits"`
	Days     int            `json:"days"`
	Refunded []money.Amount `json:"refunded"`
	// Outside was refunded past Paydesk.
	Outside []money.Amount `json:"outside"`
	// Waiting are undecided, and Done are the newest that were carried out.
	Waiting []*Request `json:"waiting"`
	Done    []*Request `json:"done"`
	// Usage is what a compensation concerns.
	Usage search.Concerned `json:"-"`
}

// precedents covers all of the order's user's orders, apart from the request in hand.
func (s *Service) precedents(ctx context.Context, about subject, params Params, except int64) (p Precedents, err error) {
	o := about.Order
	if o == nil {
		return p, nil
	}
	const theirs = " r.user_id = ?0 AND (r.needs_approval OR r.action = 'compensate') AND r.id <> ?1 "
	err = s.db.Read(ctx, &p, `SELECT json_build_object(
		'credits', sum((params->>'credits')::bigint), 'days', sum((params->>'days')::bigint),
		'refunded', (SELECT json_agg(x) FROM (SELECT sum(f.amount) AS amount, r.params->'money'->>'currency' AS currency
			FROM requests r JOIN refunds f ON f.request_id = r.id WHERE`+theirs+`AND f.state <> 'failed' GROUP BY 2) x),
		'outside', (SELECT json_agg(x) FROM (SELECT sum(amount) AS amount, currency FROM (SELECT max(amount) AS amount, currency FROM cases
			WHERE kind = 'refunded_outside' AND user_id = ?0 AND amount > 0 GROUP BY order_id, currency) c GROUP BY 2) x),
		'waiting', (SELECT json_agg(x) FROM (`+selectRequests+" WHERE"+theirs+`AND r.state IN ('pending', 'approved') ORDER BY r.id DESC LIMIT 10) x),
		'done', (SELECT json_agg(x) FROM (`+selectRequests+" WHERE"+theirs+`AND r.state = 'done'
			AND (r.action IN ('compensate', 'adjust', 'dismiss') OR EXISTS (SELECT FROM refunds WHERE request_id = r.id AND state <> 'failed')) ORDER BY r.id DESC LIMIT 5) x))
		FROM requests r WHERE`+theirs+"AND r.state = 'done'", o.UserID, except)
	if err == nil && about.def == compensate {
		p.Usage, err = search.CallsConcerned(ctx, s.db, o, params.Usage)
	}
	if err != nil {
		return p, fmt.Errorf("read what the user had before: %w", err)
	}
	return p, nil
}
