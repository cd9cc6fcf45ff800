// Package agentpay takes payment from AI agents over HTTP 402. A bill is an order with one payment, and the
// provider's answer to a proof is evidence like any other.
package agentpay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/gate"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/transition"
)

// Lifetimes of a bill, in seconds.
const (
	DefaultExpiresIn = 30 * 60
	maxExpiresIn     = 24 * 60 * 60
)

// Service makes bills and redeems proofs.
type Service struct {
	DB          *postgres.DB
	Transitions *transition.Service
	Gate        *gate.Gate
}

// Request is what an agent wants of the merchant. A proof is good only for the request that its bill was made for.
type Request struct {
	UserID     string `json:"user_id"`
	SKU        string `json:"sku"`
	ResourceID string `json:"resource_id"`
	// Hash covers what the bill cannot, such as the request's body.
	Hash string `json:"request_hash"`
}

func (r Request) binding() string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(postgres.JSON(r))))
}

func (s *Service) biller(r Request) (provider.Biller, error) {
	err := cmp.Or(fault.UserID(r.UserID), catalog.CheckIdentifier("sku", r.SKU), fault.Line("resource_id", r.ResourceID, 200), fault.OptionalLine("request_hash", r.Hash, 200))
	biller, ok := provider.Offering[provider.Biller](s.Transitions.Providers())
	if !ok {
		err = cmp.Or(err, error(fault.New(fault.Conflict, "needs_alipay")))
	}
	return biller, err
}

// NewBill asks for one.
type NewBill struct {
	Request
	OrderNo   string `json:"order_no"`
	ExpiresIn int64  `json:"expires_in"`
}

// Receipt is an order with the header that goes to the agent.
type Receipt struct {
	Order  *order.Order
	Header string
	// Fresh is false for a repeat.
	Fresh bool
}

// Bill gives the request's unpaid bill, or makes one. While money may have been paid for the request and not
// served, there is none to be had: the fault is Conflict.
func (s *Service) Bill(ctx context.Context, actor string, n NewBill) (r Receipt, err error) {
	biller, err := s.biller(n.Request)
	if n.OrderNo != "" {
		err = cmp.Or(err, catalog.CheckIdentifier("order_no", n.OrderNo))
	}
	if err := cmp.Or(err, fault.Range("expires_in", n.ExpiresIn, 1, maxExpiresIn)); err != nil {
		return r, err
	}
	err = s.DB.InTx(ctx, func(tx *postgres.Tx) (err error) {
		if r.Order, err = earlier(ctx, tx, n); r.Order != nil || err != nil {
			return err
		}
		product, err := catalog.Current(ctx, tx, n.SKU)
		if err := cmp.Or(err, biller.AcceptBill(product, n.ResourceID)); err != nil {
			return err
		}
		r.Fresh, r.Order = true, &order.Order{
			No: n.OrderNo, RequestHash: n.binding(), UserID: n.UserID, Product: product, ExpiresAt: tx.Now.Add(time.Duration(n.ExpiresIn) * time.Second),
		}
		return s.Transitions.Sell(ctx, tx, r.Order, order.Payment{
			Method: order.Method{Provider: biller.Name(), Name: order.ByProof}, Account: biller.Account(), Resource: n.ResourceID,
		}, order.FromMerchant, actor)
	})
	if err == nil {
		r.Header, err = biller.Bill(r.Order, r.Order.LivePayment())
	}
	return r, err
}

// earlier finds the bill that this call repeats, or gives nil.
func earlier(ctx context.Context, tx *postgres.Tx, n NewBill) (*order.Order, error) {
	bills, err := lockUnserved(ctx, tx, n.Request)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(bills, mayBePaid); i >= 0 {
		return nil, fault.New(fault.Conflict, "payment_unsettled", bills[i].No)
	}
	payable := func(o *order.Order) bool { return o.LivePayment() != nil && o.WantsMoney(tx.Now) }
	if i := slices.IndexFunc(bills, payable); i >= 0 && cmp.Or(n.OrderNo, bills[i].No) == bills[i].No {
		return bills[i], nil
	} else if i >= 0 {
		return nil, fault.New(fault.Conflict, "bill_open", bills[i].No)
	}
	switch o, err := orderdb.ByNo(ctx, tx, n.OrderNo); {
	case fault.Is(err, fault.NotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case o.RequestHash != n.binding():
		return nil, fault.New(fault.Conflict, "order_differs", o.No)
	default:
		return nil, fault.New(fault.Conflict, "bill_over", o.No)
	}
}

// mayBePaid reports whether a bill has, or may have, money that nobody has served or ruled on.
func mayBePaid(o *order.Order) bool {
	p := o.Unverified()
	dismissed := p != nil && p.Unknowns >= order.OverdueAfter && o.Case(order.CaseOverdue) == nil
	return (p != nil && !dismissed) || o.State == order.Review || o.Uncollected()
}

// lockUnserved lists the request's newest bills whose resource has not been collected. One in doubt stops new ones, so it stays among them.
func lockUnserved(ctx context.Context, tx *postgres.Tx, r Request) (bills []*order.Order, err error) {
	tx.Lock("bills for " + r.binding())
	err = tx.Read(ctx, &bills, `SELECT to_json(ARRAY(SELECT read_order(id) FROM (SELECT id FROM orders WHERE service_id <> '' AND request_hash = ? ORDER BY id DESC LIMIT 20) o
		WHERE NOT EXISTS (SELECT FROM deliveries WHERE order_id = o.id AND collected_at IS NOT NULL OFFSET 0)))`, r.binding())
	return bills, err
}
