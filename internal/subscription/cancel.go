package subscription

import (
	"context"
	"time"

	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/queue"
)

// Cancel ends a subscription for the merchant, and never refunds. If the provider gives no definite answer, the
// result still has Wanted, and the timer goes on trying.
func (s *Service) Cancel(ctx context.Context, no string, when When, actor string) (sub *Subscription, err error) {
	sub, err = s.locked(ctx, no, func(tx *postgres.Tx, sub *Subscription) error {
		sub.askToEnd(tx, when, order.FromMerchant, actor, tx.Now.Add(queue.Lease)) // The timer steps in only if the call below is lost.
		return nil
	})
	if err != nil || sub.Wanted == "" {
		return sub, err
	}
	return s.Sync(context.WithoutCancel(ctx), no, "")
}

// RequestCancel is Cancel for staff, on a locked subscription. The timer makes the call.
func (s *Service) RequestCancel(tx *postgres.Tx, sub *Subscription, when When, actor string) error {
	return s.change(tx, sub, func() error {
		sub.askToEnd(tx, when, order.FromStaff, actor, tx.Now)
		return nil
	})
}

// Ends reports whether a cancellation for that moment would change nothing.
func (s *Subscription) Ends(when When) bool {
	return s.Over() || s.Wanted == Now || (when == AtPeriodEnd && (s.Ending || s.Wanted != ""))
}

func (s *Subscription) askToEnd(tx *postgres.Tx, when When, source order.Source, actor string, due time.Time) {
	if !s.Ends(when) {
		s.tell(tx, order.Event{Kind: order.SubscriptionCancelAsked, Source: source, Actor: actor, Detail: order.Detail{When: string(when)}})
	}
	// Even one that is booked to end is asked about: the buyer may have undone that since.
	if !s.Over() && s.Wanted != Now {
		s.Wanted, s.DueAt = when, due
		s.lapse(tx.Now)
	}
}
