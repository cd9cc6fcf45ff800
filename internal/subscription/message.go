package subscription

import (
	"cmp"
	"context"
	"errors"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// Hear verifies and stores a callback, and reports whether it was about a subscription at all. It may be acknowledged
// only if the error is nil. Messages come in any order, so a query follows each.
func (s *Service) Hear(ctx context.Context, from provider.Provider, body []byte) (heard bool, err error) {
	subscriber, ok := from.(provider.Subscriber)
	if !ok {
		return false, nil
	}
	m, err := subscriber.ReadMessage(body)
	if m == nil {
		return err != nil, s.Transitions.Reject(ctx, from, err)
	}
	var no string
	// One about refunds names only their trades.
	var trade string
	if m.Repayments != nil {
		trade = m.Repayments[0].TradeNo
	}
	err = s.DB.Read(ctx, &no, `SELECT to_json(subscription_no) FROM subscriptions WHERE account = ?0 AND subscription_no = coalesce(
		(SELECT subscription_no FROM subscriptions WHERE reference <> '' AND reference = ?1), (SELECT subscription_no FROM subscriptions WHERE subscription_no = ?2 AND reference = ''),
		(SELECT o.subscription_no FROM payments p JOIN orders o ON o.id = p.order_id WHERE ?1 = '' AND payment_no = ?3))`, m.Account, m.Reference, m.No, trade)
	switch {
	case errors.Is(err, postgres.ErrNotFound):
		err = s.DB.InTx(ctx, func(tx *postgres.Tx) error { return s.keepStray(ctx, tx, from, m) })
	case err == nil:
		_, err = s.locked(ctx, no, func(tx *postgres.Tx, sub *Subscription) error { return s.hear(ctx, tx, sub, m) })
	}
	return true, err
}

func (s *Service) hear(ctx context.Context, tx *postgres.Tx, sub *Subscription, m *provider.Message) error {
	if m.Change != "" {
		var first bool
		err := tx.Read(ctx, &first, "WITH kept AS (INSERT INTO subscription_messages VALUES (?) ON CONFLICT DO NOTHING RETURNING 1) SELECT to_json(count(*) > 0) FROM kept", m.Key)
		if err != nil {
			return err
		}
		e := order.Event{Kind: m.Change, Source: order.FromNotice, Code: m.Code, Receipt: order.Accepted, Detail: order.Detail{Digest: m.Digest, ProviderAt: m.At}}
		if !first {
			e.Kind, e.Receipt, m.Unfinished = order.SubscriptionRepeated, order.Repeated, ""
		} else if sub.take(m.Standing, earliest(m.At, tx.Now)); m.Change == order.SubscriptionCancelled {
			e.Detail.Money = sub.Sum(m.Refunding)
		}
		if m.Charges != nil {
			e.Receipt = "" // The inbox has the charge's own.
		}
		if paid := m.Charges != nil && (!m.Charges[0].ForChange || sub.coveredBy(m.Charges[0])); (m.Free || paid) && sub.follows(m.Standing) {
			sub.CoveredUntil = m.PeriodEnd
		}
		sub.tell(tx, e)
	}
	_, err := s.book(ctx, tx, sub, m.Movements, order.Evidence{Source: order.FromNotice, Code: m.Code, Digest: m.Digest})
	sub.DueAt = tx.Now
	return err
}

// longestBreak is longer than any grace, and shorter than any period.
const longestBreak = 6 * 24 * time.Hour

// follows reports whether a period comes next after those that are covered, with none missed between.
func (s *Subscription) follows(st provider.Standing) bool {
	return st.PeriodEnd.After(s.CoveredUntil) && st.PeriodStart.Sub(cmp.Or(s.CoveredUntil, s.CreatedAt)) < longestBreak
}

func earliest(a, b time.Time) time.Time {
	if a.After(b) {
		return b
	}
	return a
}

// keepStray keeps a message about a subscription or charge that is not ours, or not yet, in a case.
func (s *Service) keepStray(ctx context.Context, tx *postgres.Tx, from provider.Provider, m *provider.Message) error {
	base := order.Evidence{Signal: order.SaysUnknown, Source: order.FromNotice, Provider: from.Name(), Account: m.Account, PaymentNo: m.Reference, Code: m.Code, Digest: m.Digest}
	var strays []order.Evidence
	for _, charge := range m.Charges {
		charge.Source = order.FromNotice
		strays = append(strays, charge.Evidence)
	}
	for _, r := range m.Repayments {
		e := base
		e.Signal, e.PaymentNo, e.TradeNo, e.Refunded = order.SaysRefunded, r.TradeNo, r.TradeNo, r.Amount
		strays = append(strays, e)
	}
	if strays == nil && m.Reference != "" {
		strays = append(strays, base)
	}
	if m.Account == from.Account() {
		keepRepayments(tx, m.Repayments)
	}
	for _, e := range strays {
		if _, _, err := s.Transitions.Weigh(ctx, tx, e); err != nil {
			return err
		}
	}
	return nil
}
