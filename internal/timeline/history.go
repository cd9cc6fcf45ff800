// Package timeline tells an order's story: its merged history, and a verdict on it. It only reads.
package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/inbox"
	"paydesk/internal/incident"
	"paydesk/internal/ledger"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/subscription"
)

// pageSize bounds the cost of an order with a very long history.
const pageSize = 200

// History is all that the order page shows.
type History struct {
	Order   *order.Order    `json:"order"`
	Account ledger.Standing `json:"account"`
	// Others are the rest of its chain.
	Others []*order.Order `json:"others"`
	// Twins are separate paid orders of the same user and product, made within minutes.
	Twins      []*order.Order    `json:"twins"`
	Rejections []inbox.Rejection `json:"rejections"`
	Messages   []notify.Status   `json:"messages"`
	Runbooks   cases.Runbooks    `json:"runbooks"`
	Waiting    []Waiting         `json:"waiting"`
	// Subscription is the one that the order is a charge of, or nil.
	Subscription *subscription.Subscription `json:"subscription"`
	// Outage is set while calls to its provider are paused.
	Outage bool `json:"outage"`
	// Incident is the newest that affects the order, or nil.
	Incident *incident.Incident `json:"incident"`
	// Events run newest first.
	Events []order.Event `json:"events"`
	// Older is the event to read on from, or 0 at the start of the history.
	Older int64 `json:"-"`
	// PayLink is where the buyer can pay this order or its replacement. Only a reader who may pass it on has it.
	PayLink string `json:"-"`
	// later is set on any page but the newest.
	later bool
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
		"read_history(?, ?, ?, ?)", orderNo, cmp.Or(before, math.MaxInt64), pageSize+1, order.TwinGap.String())
	if errors.Is(err, postgres.ErrNotFound) {
		return h, fault.New(fault.NotFound, "no_order")
	}
	if err != nil {
		return h, fmt.Errorf("read the history of an order: %w", err)
	}
	h.later = before != 0
	h.Events, h.Older = onePage(h.Events)
	return h, nil
}

// onePage cuts the result of a query for one event more, and gives the event to read on from.
func onePage(events []order.Event) (_ []order.Event, older int64) {
	if len(events) <= pageSize {
		return events, 0
	}
	return events[:pageSize], events[pageSize-1].ID
}

// Reveal logs that by is shown one kind of the buyer's contacts unmasked. The entry does not hold them.
func Reveal(ctx context.Context, db *postgres.DB, by authz.Actor, orderNo, kind string) error {
	entry := audit.Entry{Action: audit.Reveal, OrderNo: orderNo}
	if err := audit.Require(ctx, db, by, authz.Reveal, entry); err != nil {
		return err
	}
	o, err := orderdb.ByNo(ctx, db, orderNo)
	if err != nil {
		return err
	}
	if o.Contacts(kind) == nil {
		return fault.New(fault.NotFound, "no_contact")
	}
	entry.UserID, entry.Message = o.UserID, "field."+kind
	return audit.Log(ctx, db, by, entry)
}

// Asked reports whether a request for the action is waiting already.
func (h History) Asked(action string) bool {
	return slices.ContainsFunc(h.Waiting, func(w Waiting) bool { return w.Action == action })
}
