package search

import (
	"context"
	"errors"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/usage"
)

// Call is a model call, with what support has done about it.
type Call struct {
	usage.Call
	// Requests are the compensations that name it, and were not turned down.
	Requests []int64 `json:"requests"`
	// FundedBy is the order to compensate it on: its own, or else the user's newest that is paid.
	FundedBy string `json:"funded_by"`
}

const selectCalls = `SELECT u.*, ARRAY(SELECT id FROM requests WHERE user_id = u.user_id AND action = 'compensate' AND params->>'usage' = u.request_id
	AND state IN ('pending', 'approved', 'done') ORDER BY id) AS requests, coalesce(u.order_no,
	(SELECT order_no FROM orders WHERE user_id = u.user_id AND state = 'paid' ORDER BY created_at DESC LIMIT 1)) AS funded_by FROM usage_rows u`

// ReadCall loads a call, and logs a look at its user.
func ReadCall(ctx context.Context, db *postgres.DB, by authz.Actor, requestID string) (c Call, err error) {
	if err := audit.Require(ctx, db, by, authz.ReadOrders, audit.Entry{Action: audit.ViewUser}); err != nil {
		return c, err
	}
	if err = db.Read(ctx, &c, "SELECT to_json(c) FROM ("+selectCalls+" WHERE request_id = ?) c", requestID); errors.Is(err, postgres.ErrNotFound) {
		return c, fault.New(fault.NotFound, "no_usage")
	}
	if err != nil {
		return c, err
	}
	return c, audit.Look(ctx, db, by, audit.Entry{Action: audit.ViewUser, UserID: c.UserID}, new(bool), "'true'")
}

// Concerned is the usage that a compensation is about.
type Concerned struct {
	// Basis says how the calls were found: named, order or recent.
	Basis string
	Calls []Call
}

// CallsConcerned finds the call that is named, else the order's newest, else the user's. It checks no permission.
func CallsConcerned(ctx context.Context, db postgres.Reader, o *order.Order, requestID string) (c Concerned, err error) {
	err = db.Read(ctx, &c, `SELECT json_build_object('basis', basis, 'calls', (SELECT json_agg(c ORDER BY at DESC) FROM (`+selectCalls+` WHERE request_id = ANY (ids) AND user_id = ?1) c))
		FROM (VALUES (1, 'named', array_remove(ARRAY[CAST(?0 AS text)], '')), (2, 'order', ARRAY(SELECT request_id FROM usage WHERE order_id = ?2 ORDER BY at DESC LIMIT 5)),
			(3, 'recent', ARRAY(SELECT substr(key, 7) FROM ledger WHERE user_id = ?1 AND (kind = 'usage') = true ORDER BY id DESC LIMIT 5))) b (rank, basis, ids)
		ORDER BY ids = '{}', rank LIMIT 1`, requestID, o.UserID, o.ID)
	return c, err
}
