package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/ledger"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/subscription"
	"paydesk/internal/usage"
)

// LedgerRow is a ledger entry in a list.
type LedgerRow struct {
	ID          int64       `json:"id"`
	At          time.Time   `json:"at"`
	Kind        ledger.Kind `json:"kind"`
	Code        string      `json:"code"`
	OrderNo     string      `json:"order_no"`
	Credits     int64       `json:"credits"`
	Days        int         `json:"days"`
	Balance     int64       `json:"balance"`
	MemberUntil time.Time   `json:"member_until"`
	// Call is set on usage, and holds only what a list shows.
	Call *usage.Call `json:"usage"`
}

// PaymentRow is a payment in a list.
type PaymentRow struct {
	OrderID int64  `json:"order_id"`
	OrderNo string `json:"-"`
	No      string `json:"payment_no"`
	TradeNo string `json:"trade_no"`
	money.Amount
	State    order.PaymentState `json:"state"`
	PaidAt   time.Time          `json:"paid_at"`
	Returned int64              `json:"refunded"`
}

// Refunded is what has gone back.
func (p PaymentRow) Refunded() money.Amount {
	return money.Amount{Minor: p.Returned, Currency: p.Currency}
}

// Twins are two orders for the same product, made within minutes.
type Twins struct {
	Earlier, Later Row
	// BothPaid is set if each holds money.
	BothPaid bool
}

// Minutes is how far apart they were made, rounded up.
func (t Twins) Minutes() int { return int(t.Later.CreatedAt.Sub(t.Earlier.CreatedAt)/time.Minute) + 1 }

// UseDays is how far back the user page sums use.
const UseDays = 30

// Use is what a user spent on one model in one of the shop's days.
type Use struct {
	Day       string `json:"day"`
	Model     string `json:"model"`
	Credits   int64  `json:"credits"`
	Calls     int64  `json:"calls"`
	LastEntry int64  `json:"last_entry"`
}

// User is an account with its newest orders, their payments, its recent use, and a page of its statement.
type User struct {
	ledger.Balance
	Orders        postgres.Page[Row]
	Payments      []PaymentRow
	Twins         []Twins
	Use           []Use
	Subscriptions []*subscription.Subscription
	// Holds are those that expire first.
	Holds  []usage.Call
	Ledger postgres.Page[LedgerRow]
}

// Statement selects a page of a user's entries. Show is usage, other, or anything else for both.
type Statement struct {
	Show   string
	Before postgres.Cursor
}

// ReadUser loads a user and logs the look, in one round trip. now is in the shop's zone.
func ReadUser(ctx context.Context, db *postgres.DB, by authz.Actor, userID string, s Statement, now time.Time) (User, error) {
	var found struct {
		Account       ledger.Balance
		Orders        []Row
		Payments      []PaymentRow
		Days          []Use
		Subscriptions []*subscription.Subscription
		Holds         []usage.Call
		Ledger        []LedgerRow
	}
	withUsage := cmp.Or(map[string]string{"usage": "{t}", "other": "{f}"}[s.Show], "{t,f}")
	err := audit.Look(ctx, db, by, audit.Entry{Action: audit.ViewUser, UserID: userID}, &found,
		"read_user(?, ?, ?, ?, ?, ?)", userID, cmp.Or(s.Before.ID, math.MaxInt64), postgres.PageSize+1, withUsage, now.AddDate(0, 0, 1-UseDays).Format(time.DateOnly), now)
	if errors.Is(err, postgres.ErrNotFound) {
		return User{}, fault.New(fault.NotFound, "no_user")
	}
	if err != nil {
		return User{}, fmt.Errorf("read a user: %w", err)
	}
	orders, paid := map[int64]Row{}, map[int64]bool{}
	for _, o := range found.Orders {
		orders[o.ID] = o
	}
	for i := range found.Payments {
		p := &found.Payments[i]
		p.OrderNo, p.Currency = orders[p.OrderID].No, orders[p.OrderID].Currency
		paid[p.OrderID] = paid[p.OrderID] || (p.State == order.PaymentSucceeded && p.Returned < p.Minor)
	}
	return User{
		Balance: found.Account, Use: found.Days, Holds: found.Holds, Subscriptions: found.Subscriptions,
		Orders: postgres.NewPage(found.Orders, Row.cursor), Payments: found.Payments, Twins: twins(found.Orders, paid),
		Ledger: postgres.NewPage(found.Ledger, func(r LedgerRow) postgres.Cursor { return postgres.Cursor{At: r.At, ID: r.ID} }),
	}, nil
}

// twins pairs each order, newest first, with the one before it for the same product, or with an earlier
// paid one if it is paid itself. It keeps the first few pairs.
func twins(orders []Row, paid map[int64]bool) (pairs []Twins) {
	const most = 3
	for i, later := range orders {
		var pair *Twins
		for _, earlier := range orders[i+1:] {
			if later.CreatedAt.Sub(earlier.CreatedAt) > order.TwinGap {
				break
			}
			if both := paid[later.ID] && paid[earlier.ID]; earlier.SKU == later.SKU && (!earlier.Automatic || !later.Automatic) && (pair == nil || (both && !pair.BothPaid)) {
				pair = &Twins{Earlier: earlier, Later: later, BothPaid: both}
			}
		}
		if pair != nil && len(pairs) < most {
			pairs = append(pairs, *pair)
		}
	}
	return pairs
}
