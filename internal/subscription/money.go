package subscription

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"paydesk/internal/cases"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// earliestRenewal is how long before its period a charge may be made. The shortest period is a week.
const earliestRenewal = 3 * 24 * time.Hour

// book hands charges and refunds to the transition service, once for each trade. how says where they were learned.
// It reports whether a refund waits to be told apart from one of ours.
func (s *Service) book(ctx context.Context, tx *postgres.Tx, sub *Subscription, m provider.Movements, how order.Evidence) (waits bool, err error) {
	ours, err := sub.followPlan(ctx, tx)
	if err != nil {
		return false, err
	}
	for _, charge := range m.Charges {
		if charge.Signal != order.SaysPaid {
			continue
		}
		charge.Source, charge.Actor, charge.AskedAt = how.Source, how.Actor, how.AskedAt
		if err := s.bookCharge(ctx, tx, sub, charge, ours); err != nil {
			return false, err
		}
		if charge.Source == order.FromQuery && sub.coveredBy(charge) {
			sub.CoveredUntil = sub.PeriodEnd
		}
	}
	sub.AwaitedRefund = cmp.Or(m.Unfinished, sub.AwaitedRefund)
	keepRepayments(tx, m.Repayments)
	return s.bookRepayments(ctx, tx, sub, how)
}

// coveredBy reports whether a charge has paid for the current period. A change of plan may begin a period of its own.
func (s *Subscription) coveredBy(charge provider.Charge) bool {
	if charge.ForChange {
		return charge.ProviderAt.Sub(s.PeriodStart).Abs() < time.Hour
	}
	return charge.ProviderAt.After(s.PeriodStart.Add(-earliestRenewal))
}

// followPlan makes the product the one that the provider's plan was made for, and reports whether there is one.
func (s *Subscription) followPlan(ctx context.Context, tx *postgres.Tx) (ours bool, err error) {
	var product order.Product
	err = tx.Read(ctx, &product, `SELECT to_json(p) FROM provider_ids i JOIN products p ON (p.sku, p.version::text) = (split_part(ours, ' ', 1), split_part(ours, ' ', 2))
		WHERE account = ? AND kind = 'plan' AND theirs = ?`, s.Account, s.Plan)
	if errors.Is(err, postgres.ErrNotFound) {
		return false, nil
	}
	if err == nil {
		s.Product = product
	}
	return true, err
}

// sold is what a charge has bought. The product says nothing of a change of plan, or of a plan that was made at the
// provider, so unsure asks a person what more the buyer is owed. Any other amount is left to be a mismatch.
func (s *Subscription) sold(charge provider.Charge, ourPlan bool) (p order.Product, unsure bool) {
	switch p = s.Product; {
	case charge.ForChange:
		p.Amount, p.Grants = charge.Amount, order.Grants{}
		return p, true
	case charge.Amount != p.Amount && charge.Amount == s.Sum(s.Price) && !ourPlan:
		p.Amount, p.Grants = charge.Amount, order.Grants{MembershipDays: p.MembershipDays}
		return p, p.Grants != s.Product.Grants
	}
	return p, false
}

func (s *Service) bookCharge(ctx context.Context, tx *postgres.Tx, sub *Subscription, charge provider.Charge, ourPlan bool) error {
	// A bill may have found the trade first, and left it in a case.
	refunded, err := cases.ResolveAlone(ctx, tx, order.CaseUnmatched, sub.Provider, charge.TradeNo)
	if err != nil {
		return err
	}
	known, err := orderdb.PaymentOfTrade(ctx, tx, sub.Provider, charge.TradeNo)
	if err != nil || (known != "" && charge.Source != order.FromNotice) {
		return err
	}
	product, unsure := sub.sold(charge, ourPlan)
	if known == "" {
		o := &order.Order{UserID: sub.UserID, SubscriptionNo: sub.No, Product: product, ExpiresAt: tx.Now}
		p := order.Payment{No: charge.TradeNo, Method: order.Method{Provider: sub.Provider, Name: order.BySubscription}, Account: sub.Account, Reference: sub.Reference}
		if err := s.Transitions.Sell(ctx, tx, o, p, order.FromSystem, ""); err != nil {
			return err
		}
		sub.tell(tx, order.Event{Kind: order.SubscriptionCharged, Source: charge.Source, Actor: charge.Actor, Detail: order.Detail{Money: charge.Amount, OtherOrder: o.No}})
	}
	e := charge.Evidence
	e.PaymentNo = cmp.Or(known, charge.TradeNo)
	o, _, err := s.Transitions.Weigh(ctx, tx, e)
	if err != nil || known != "" {
		return err
	}
	if unsure && o.State == order.Paid {
		cases.Open(tx, o, order.Case{Kind: order.CasePlanChanged, Provider: sub.Provider, PaymentNo: e.PaymentNo, TradeNo: e.TradeNo, Amount: o.Amount}, "")
	}
	if refunded > 0 {
		e.Signal, e.Refunded, e.Digest = order.SaysRefunded, refunded, ""
		_, _, err = s.Transitions.Weigh(ctx, tx, e)
	}
	return err
}

func keepRepayments(tx *postgres.Tx, repayments []provider.Repayment) {
	if repayments != nil {
		tx.Write("INSERT INTO repayments SELECT * FROM json_populate_recordset(NULL::repayments, ?) ON CONFLICT DO NOTHING", postgres.JSON(repayments))
	}
}

// bookRepayments brings each charge's refunds up to what the provider has confirmed of it.
func (s *Service) bookRepayments(ctx context.Context, tx *postgres.Tx, sub *Subscription, how order.Evidence) (waits bool, err error) {
	var byTrade [][]provider.Repayment
	err = tx.Read(ctx, &byTrade, `SELECT to_json(ARRAY(SELECT json_agg(r) FROM orders o JOIN payment_rows p ON p.order_id = o.id JOIN repayments r ON r.trade_no = p.payment_no
		WHERE o.subscription_no = ? GROUP BY o.id HAVING sum(r.amount) > max(p.refunded)
			OR o.id IN (SELECT order_id FROM refunds WHERE order_id = o.id) ORDER BY o.id))`, sub.No)
	for _, lines := range byTrade {
		if err != nil {
			break
		}
		var later bool
		later, err = s.bookRefundsOf(ctx, tx, lines, how)
		waits = waits || later
	}
	return waits, err
}

func (s *Service) bookRefundsOf(ctx context.Context, tx *postgres.Tx, lines []provider.Repayment, e order.Evidence) (waits bool, err error) {
	chain, err := orderdb.LockByPayment(ctx, tx, lines[0].TradeNo)
	if err != nil {
		return false, err
	}
	o, foreign := chain.Order, int64(0)
	p := *o.Payment(lines[0].TradeNo)
	e.Signal, e.Provider, e.Account, e.PaymentNo, e.Reference = order.SaysRefunded, p.Provider, p.Account, p.No, p.Reference
	for _, line := range lines {
		i := slices.IndexFunc(o.Refunds, func(r order.Refund) bool { return r.Reference == line.Batch || r.No == line.RequestNo })
		switch {
		case i < 0 || o.Refunds[i].State == order.RefundFailed:
			foreign += line.Amount
		case o.Refunds[i].Unfinished() && o.Refunds[i].Amount == line.Amount:
			ours := e
			ours.RefundNo, ours.RefundReference, ours.Refunded = o.Refunds[i].No, line.Batch, line.Amount
			if o, _, err = s.Transitions.Weigh(ctx, tx, ours); err != nil {
				return false, err
			}
		}
	}
	p = *o.Payment(p.No)
	if e.Refunded = min(p.Amount, o.Returned(&p)-o.Outside(&p)+foreign); e.Refunded <= o.Returned(&p) {
		return false, nil
	}
	if o.Refunding() {
		return true, nil // It may be ours, under an id that we have not been told yet.
	}
	_, _, err = s.Transitions.Weigh(ctx, tx, e)
	return false, err
}
