// Package timeline tells an order's story: its merged history, and a verdict on it. It only reads.
package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// pageSize bounds the cost of an order with a very long history.
const pageSize = 200

// History is all that the order page shows.
type History struct {
	Order      *order.Order   `json:"order"`
	Account    ledger.Account `json:"account"`
	ReplacedBy string         `json:"replaced_by"`
	Waiting    []Waiting      `json:"waiting"`
	// Events run newest first.
	Events []order.Event `json:"events"`
	// Older is the event to read on from, or 0 at the start of the history.
	Older int64 `json:"-"`
}

// Waiting is a request that no lead has decided yet.
type Waiting struct {
	ID        int64  `json:"id"`
	Action    string `json:"action"`
	Requester string `json:"requester"`
}

// Read loads an order and its events before the given one (0 for the newest), and logs the look, in one round trip.
func Read(ctx context.Context, db *postgres.DB, by authz.Actor, orderNo string, before int64) (h History, err error) {
	err = audit.Look(ctx, db, by, audit.Entry{Action: audit.ViewOrder, OrderNo: orderNo}, &h,
		"read_history(?, ?, ?)", orderNo, cmp.Or(before, math.MaxInt64), pageSize+1)
	if errors.Is(err, postgres.ErrNotFound) {
		return h, fault.New(fault.NotFound, "no_order")
	}
	if err != nil {
		return h, fmt.Errorf("read the history of an order: %w", err)
	}
	if len(h.Events) > pageSize {
		h.Events = h.Events[:pageSize]
		h.Older = h.Events[pageSize-1].ID
	}
	return h, nil
}
