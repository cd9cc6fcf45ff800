package transition

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"paydesk/internal/catalog"
	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/ledger"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
)

// Lifetimes of an order, in seconds.
const (
	DefaultExpiresIn = 15 * 60
	maxExpiresIn     = 15 * 24 * 60 * 60
)

// NewOrder is what the merchant asks for.
type NewOrder struct {
	UserID    string `json:"user_id"`
	SKU       string `json:"sku"`
	OrderNo   string `json:"order_no"`
	ExpiresIn int64  `json:"expires_in"`
	Email     string `json:"email"`
	ReturnURL string `json:"return_url"`
	// Replaces is nil to let Paydesk choose, and empty for none.
	Replaces *string `json:"replaces"`
}

func (n NewOrder) check() error {
	err := cmp.Or(
		fault.UserID(n.UserID),
		catalog.CheckIdentifier("sku", n.SKU),
		fault.Range("expires_in", n.ExpiresIn, 1, maxExpiresIn),
		fault.OptionalLine("return_url", n.ReturnURL, 2000),
	)
	if n.OrderNo != "" {
		err = cmp.Or(err, catalog.CheckIdentifier("order_no", n.OrderNo))
	}
	if n.Replaces != nil && *n.Replaces != "" {
		err = cmp.Or(err, catalog.CheckIdentifier("replaces", *n.Replaces))
	}
	if n.Email != "" {
		err = cmp.Or(err, fault.Email("email", n.Email))
	}
	if _, ok := config.WebURL(n.ReturnURL); !ok && n.ReturnURL != "" {
		err = cmp.Or(err, error(fault.Field("return_url", "url")))
	}
	return err
}

// Create makes an order at the catalog's price. A repeat gives the first order again, and false.
func (s *Service) Create(ctx context.Context, source order.Source, actor string, n NewOrder) (o *order.Order, created bool, err error) {
	if err := n.check(); err != nil {
		return nil, false, err
	}
	hash := fmt.Sprintf("%.16x", sha256.Sum256([]byte(postgres.JSON(n))))
	err = s.db.InTx(ctx, func(tx *postgres.Tx) error {
		tx.Lock("orders of " + n.UserID)
		if o, err = earlier(ctx, tx, n, hash); o != nil || err != nil {
			return err
		}
		if o, err = newOrder(ctx, tx, source, actor, n); err != nil {
			return err
		}
		o.RequestHash, created = hash, true
		return s.insertOrder(ctx, tx, o, source, actor)
	})
	return o, created, err
}

const atCheckout = "subscription_no IS NULL AND service_id = ''"

// earlier finds the order that this call repeats, or gives nil.
func earlier(ctx context.Context, tx *postgres.Tx, n NewOrder, hash string) (o *order.Order, err error) {
	if n.OrderNo == "" {
		err = tx.Read(ctx, &o, `SELECT read_order((SELECT max(id) FROM orders
			WHERE user_id = ? AND sku = ? AND state <> 'paid' AND state <> 'closed' AND `+atCheckout+`))`, n.UserID, n.SKU)
	} else if err = tx.Read(ctx, &o, "SELECT read_order_by_no(?)", n.OrderNo); err == nil && !repeats(o, n, hash) {
		return nil, fault.New(fault.Conflict, "order_differs", n.OrderNo)
	}
	if errors.Is(err, postgres.ErrNotFound) {
		return nil, nil
	}
	return o, err
}

// repeats has less to compare once the buyer's details are erased, and the hash with them.
func repeats(o *order.Order, n NewOrder, hash string) bool {
	return o.RequestHash == hash || (o.RequestHash == erased && o.UserID == n.UserID && o.SKU == n.SKU)
}

func newOrder(ctx context.Context, tx *postgres.Tx, source order.Source, actor string, n NewOrder) (*order.Order, error) {
	product, err := catalog.Current(ctx, tx, n.SKU)
	if err == nil {
		err = catalog.CheckTopUp(ctx, tx, product)
	}
	if err != nil {
		return nil, err
	}
	o := &order.Order{
		No: cmp.Or(n.OrderNo, NewNumber("PD", tx.Now)), UserID: n.UserID, Email: n.Email, ReturnURL: n.ReturnURL,
		Product: product, ExpiresAt: tx.Now.Add(time.Duration(n.ExpiresIn) * time.Second),
	}
	if !o.AtCheckout() {
		return nil, fault.Field("sku", "for_agents", n.SKU)
	}
	old, err := replaced(ctx, tx, n)
	if old != nil {
		o.Replaces, o.FirstID = old.No, cmp.Or(old.FirstID, old.ID)
		orderdb.Append(tx, old.ID, order.Event{
			Kind: order.OrderReissued, Source: source, Actor: actor, Detail: order.Detail{OtherOrder: o.No},
		})
	}
	return o, err
}

func (s *Service) insertOrder(ctx context.Context, tx *postgres.Tx, o *order.Order, source order.Source, actor string) error {
	o.Token, o.State, o.CreatedAt = rand.Text(), order.Created, tx.Now
	ledger.OpenAccount(tx, o.UserID)
	err := tx.Read(ctx, &o.ID, `INSERT INTO orders (order_no, token, request_hash, user_id, email, return_url, sku, version, name, amount,
			currency, credits, membership_days, webhook, service_id, subscription_no, state, replaces, first_id, created_at, expires_at, due_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (order_no) DO NOTHING RETURNING to_json(id)`,
		o.No, o.Token, o.RequestHash, o.UserID, o.Email, o.ReturnURL, o.SKU, o.Version, o.Name, o.Minor, o.Currency, o.Credits, o.MembershipDays, o.Webhook,
		o.ServiceID, bun.NullZero(o.SubscriptionNo), o.State, bun.NullZero(o.Replaces), bun.NullZero(o.FirstID), o.CreatedAt, o.ExpiresAt, o.DueAt())
	if errors.Is(err, postgres.ErrNotFound) {
		// Another user's order took the number meanwhile.
		return fault.New(fault.Conflict, "order_differs", o.No)
	}
	if err != nil {
		return fmt.Errorf("create order: %w", err)
	}
	orderdb.Append(tx, o.ID, order.Event{
		Kind: order.OrderCreated, Source: source, Actor: actor, State: o.State,
		Detail: order.Detail{Money: o.Amount, OtherOrder: o.Replaces},
	})
	s.messages.Order(tx, o, notify.Created)
	return nil
}

// Sell makes an order together with its payment, for a sale that passes no checkout. Numbers that are empty are made here.
func (s *Service) Sell(ctx context.Context, tx *postgres.Tx, o *order.Order, p order.Payment, source order.Source, actor string) error {
	o.No, p.No = cmp.Or(o.No, NewNumber("PD", tx.Now)), cmp.Or(p.No, NewNumber("PM", tx.Now))
	if err := s.insertOrder(ctx, tx, o, source, actor); err != nil {
		return err
	}
	p.State, p.Amount, p.CreatedAt, p.ExpiresAt = order.PaymentProcessing, o.Minor, tx.Now, o.ExpiresAt
	p.NextQueryAt = order.NextQuery(o, &p, tx.Now)
	startPayment(tx, o, p, order.Event{Source: source, Actor: actor})
	return nil
}

// replaced finds and locks the order that the new one replaces, or gives nil.
func replaced(ctx context.Context, tx *postgres.Tx, n NewOrder) (*order.Order, error) {
	var id int64
	var err error
	switch {
	case n.Replaces == nil:
		err = tx.Read(ctx, &id, `SELECT to_json(id) FROM orders o
			WHERE user_id = ? AND sku = ? AND state <> 'paid' AND reason IN ('', 'overdue', 'expired') AND expires_at BETWEEN ? AND ? AND `+atCheckout+`
				AND NOT EXISTS (SELECT FROM orders WHERE replaces = o.order_no)
			ORDER BY expires_at DESC LIMIT 1`, n.UserID, n.SKU, tx.Now.Add(-order.ReplaceWithin), tx.Now)
	case *n.Replaces == "":
		return nil, nil
	default:
		err = tx.Read(ctx, &id, "SELECT to_json(id) FROM orders WHERE order_no = ? AND user_id = ? AND "+atCheckout, *n.Replaces, n.UserID)
	}
	if errors.Is(err, postgres.ErrNotFound) {
		if n.Replaces == nil {
			return nil, nil
		}
		return nil, fault.Field("replaces", "replaces_unknown", *n.Replaces)
	}
	if err != nil {
		return nil, fmt.Errorf("find the order to replace: %w", err)
	}

	chain, err := orderdb.Lock(ctx, tx, id)
	if err != nil {
		return nil, err
	}
	// Once any order of a chain has been paid, a new one is a repeat purchase.
	taken := slices.ContainsFunc(append(chain.Others, chain.Order), func(o *order.Order) bool {
		return !o.Lapsed(tx.Now) || o.Replaces == chain.Order.No
	})
	switch {
	case !taken:
		return chain.Order, nil
	case n.Replaces == nil:
		return nil, nil
	}
	return nil, fault.New(fault.Conflict, "not_replaceable", *n.Replaces)
}

// Read over the phone, these letters would pass for 0 and 1.
var unambiguous = strings.NewReplacer("O", "8", "I", "9")

// NewNumber is a prefix, the UTC date and 60 random bits, in capitals and digits that every provider takes.
func NewNumber(prefix string, now time.Time) string {
	return prefix + now.UTC().Format("060102") + unambiguous.Replace(rand.Text()[:12])
}

// reissueLifetime leaves time for a link sent by support to be read.
const reissueLifetime = 24 * 60 * 60

// Reissue makes a new order, at the catalog's price, that replaces an expired one. If the user already
// has an unfinished order for the product, it gives that one instead.
func (s *Service) Reissue(ctx context.Context, old *order.Order, actor string) (*order.Order, error) {
	o, _, err := s.Create(ctx, order.FromStaff, actor, replacement(old, "", reissueLifetime))
	return o, err
}

// Renew is the buyer replacing their expired order. The fault is Conflict if they may not, or if it has been replaced.
func (s *Service) Renew(ctx context.Context, chain order.Chain) error {
	if !chain.Renewable(s.db.Now()) {
		return fault.New(fault.Conflict, "not_replaceable", chain.Order.No)
	}
	_, _, err := s.Create(ctx, order.FromBuyer, "", replacement(chain.Order, NewNumber("PD", s.db.Now()), DefaultExpiresIn))
	return err
}

func replacement(old *order.Order, no string, expiresIn int64) NewOrder {
	return NewOrder{UserID: old.UserID, SKU: old.SKU, OrderNo: no, Email: old.Email, ReturnURL: old.ReturnURL, ExpiresIn: expiresIn, Replaces: &old.No}
}
