package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"paydesk/internal/cases"
	"paydesk/internal/gate"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/queue"
)

const (
	// caseAfter is how many troubled queries in a row call for a person. They take about 40 minutes.
	caseAfter = 6
	// overlap is how far back each list of charges starts, for those that the provider lists late.
	overlap     = 24 * time.Hour
	longestList = 30 * 24 * time.Hour
	// cancelGap is the longest between two attempts to cancel, since a renewal may be near.
	cancelGap = 30 * time.Minute
)

// ClaimDue leases the subscriptions that are due to be asked about.
func ClaimDue(ctx context.Context, tx *postgres.Tx, limit int) ([]queue.Job, error) {
	return queue.Claim[queue.Subscription](ctx, tx, limit, `UPDATE subscriptions SET due_at = ?1 WHERE subscription_no = ANY (ARRAY(
		SELECT subscription_no FROM subscriptions WHERE due_at <= ?0 ORDER BY due_at LIMIT ?2 FOR NO KEY UPDATE SKIP LOCKED)) RETURNING subscription_no`)
}

// Advance is Sync for the timer.
func (s *Service) Advance(ctx context.Context, no string) error {
	_, err := s.Sync(ctx, no, "")
	return err
}

// findings are what one round of calls learned.
type findings struct {
	askedAt, listedUntil time.Time
	standing             provider.Standing
	provider.Movements
	// finished is a batch of refunds that is no longer awaited.
	finished string
	// unknown is why there is no standing. A failure to cancel or to list matters only if it leaves something open.
	unknown, aside error
	// overtaken is set if a message, or a cancellation by staff, came meanwhile.
	overtaken bool
}

// Sync asks the provider where a subscription stands and what it has charged, and makes a cancellation that is
// wanted. It recovers whatever messages were missed. Troubles is above 0 in the result if something is still unexplained.
func (s *Service) Sync(ctx context.Context, no, actor string) (*Subscription, error) {
	sub, err := Read(ctx, s.DB, no)
	if err != nil {
		return nil, err
	}
	f, wasDue := s.inquire(ctx, sub), sub.DueAt
	return s.locked(ctx, no, func(tx *postgres.Tx, sub *Subscription) error {
		if errors.Is(f.unknown, gate.ErrOpen) || errors.Is(f.unknown, gate.ErrBusy) {
			sub.Troubles, sub.DueAt = max(1, sub.Troubles), order.AfterOutage(no, tx.Now)
			return nil
		}
		changes := sub.take(f.standing, f.askedAt)
		if sub.State == provider.Pending && f.unknown == nil && !f.askedAt.Before(sub.SignBy) {
			changes = append(changes, order.SubscriptionExpired)
			sub.lapse(tx.Now)
		}
		for _, kind := range changes {
			sub.tell(tx, order.Event{Kind: kind, Source: order.FromQuery, Actor: actor})
		}
		if sub.AwaitedRefund == f.finished {
			sub.AwaitedRefund = ""
		}
		sub.ListedUntil = cmp.Or(f.listedUntil, sub.ListedUntil)
		waits, err := s.book(ctx, tx, sub, f.Movements, order.Evidence{Source: order.FromQuery, Actor: actor, AskedAt: f.askedAt})
		if err != nil {
			return err
		}
		if err := sub.heedDismissal(ctx, tx); err != nil {
			return err
		}
		f.overtaken = !sub.DueAt.Equal(wasDue) && !sub.DueAt.IsZero() && !sub.DueAt.After(tx.Now)
		trouble := sub.trouble(f, waits)
		if trouble == nil && actor != "" && changes == nil {
			sub.tell(tx, order.Event{Kind: order.SubscriptionChecked, Source: order.FromQuery, Actor: actor})
		}
		return sub.schedule(ctx, tx, f, trouble, actor)
	})
}

func (s *Service) look(ctx context.Context, sub *Subscription) (standing provider.Standing, err error) {
	err = s.ask(ctx, sub, func(to provider.Subscriber) (err error) {
		standing, err = to.Look(ctx, sub.agreement())
		return err
	})
	if err == nil && standing.State == "" && sub.State.Running() {
		err = errors.New("the provider does not find the subscription")
	}
	return standing, err
}

// inquire makes the calls, with no transaction open.
func (s *Service) inquire(ctx context.Context, sub *Subscription) (f findings) {
	if f.askedAt = s.DB.Now(); sub.Customer == "" {
		return f // The provider has not heard of it.
	}
	f.standing, f.unknown = s.look(ctx, sub)
	sub.Reference = cmp.Or(sub.Reference, f.standing.Reference)
	if st := f.standing; st.State.Running() && (sub.Wanted == Now || (sub.Wanted == AtPeriodEnd && !st.Ending)) {
		f.aside = s.ask(ctx, sub, func(to provider.Subscriber) error {
			return to.Cancel(ctx, sub.agreement(), sub.Wanted == AtPeriodEnd || st.State == provider.PastDue)
		})
		f.askedAt = s.DB.Now()
		f.standing, f.unknown = s.look(ctx, sub)
	}
	if f.standing.State.Running() || f.standing.State == provider.Cancelled {
		f.aside = cmp.Or(f.aside, s.listMovements(ctx, sub, &f), s.findRefund(ctx, sub, &f))
	}
	return f
}

func (s *Service) listMovements(ctx context.Context, sub *Subscription, f *findings) error {
	since := cmp.Or(sub.ListedUntil, sub.CreatedAt).Add(-overlap)
	until := since.Add(min(longestList, f.askedAt.Add(time.Minute).Sub(since)))
	err := s.ask(ctx, sub, func(to provider.Subscriber) (err error) {
		f.Movements, err = to.Movements(ctx, sub.agreement(), since, until)
		return err
	})
	for i, listed := range f.Charges {
		if listed.Signal == order.SaysPaid || err != nil {
			continue
		}
		err = s.ask(ctx, sub, func(to provider.Subscriber) error {
			e := to.Query(ctx, &order.Payment{No: listed.TradeNo, Method: order.Method{Provider: sub.Provider, Name: order.BySubscription}})
			if e.Reference, e.ProviderAt = listed.Reference, cmp.Or(e.ProviderAt, listed.ProviderAt); e.Signal == order.SaysUnknown {
				return errors.New(e.Problem)
			}
			f.Charges[i].Evidence = e
			return nil
		})
	}
	if err == nil {
		f.listedUntil = until
	}
	return err
}

func (s *Service) findRefund(ctx context.Context, sub *Subscription, f *findings) error {
	if sub.AwaitedRefund == "" {
		return nil
	}
	if f.Unfinished != sub.AwaitedRefund && slices.ContainsFunc(f.Repayments, func(r provider.Repayment) bool { return r.Batch == sub.AwaitedRefund }) {
		f.finished = sub.AwaitedRefund
		return nil
	}
	return s.ask(ctx, sub, func(to provider.Subscriber) error {
		found, err := to.FindRefund(ctx, sub.AwaitedRefund)
		if f.Repayments = append(f.Repayments, found.Repayments...); err == nil && found.Unfinished == "" {
			if f.finished = sub.AwaitedRefund; f.Unfinished == f.finished {
				f.Unfinished = ""
			}
		}
		return err
	})
}

// heedDismissal lets go of the period and the refund that a dismissed case was about, so that the next trouble has its own.
func (s *Subscription) heedDismissal(ctx context.Context, tx *postgres.Tx) (err error) {
	open := true
	if s.Troubles >= caseAfter {
		err = tx.Read(ctx, &open, "SELECT to_json(EXISTS (SELECT FROM cases WHERE trade_no = ? AND order_id IS NULL AND closed_at IS NULL))", s.No)
	}
	if !open {
		s.Troubles, s.CoveredUntil, s.AwaitedRefund = 0, cmp.Or(s.CaseUntil, s.CoveredUntil), ""
	}
	return err
}

// trouble says what a round of calls has left unexplained, or is nil.
func (s *Subscription) trouble(f findings, refundWaits bool) error {
	var what string
	switch {
	case f.unknown != nil:
		return f.unknown
	case s.PeriodEnd.After(s.CoveredUntil):
		what = "the provider says that a period is paid, and has not named the charge"
	case s.State == provider.Cancelled && s.ListedUntil.Before(s.EndedAt) && !provider.Answered(f.aside):
		what = "its last charges have not been listed"
	case s.State.Running() && s.Wanted != "":
		what = "the provider has not taken the cancellation"
	case s.AwaitedRefund != "" || refundWaits:
		what = "a refund is not finished"
	default:
		return nil
	}
	if f.aside != nil {
		return fmt.Errorf("%s (%w)", what, f.aside)
	}
	return errors.New(what)
}

// schedule sets the next look, and keeps the subscription's case in step. A person's query leaves the timer's count alone.
func (s *Subscription) schedule(ctx context.Context, tx *postgres.Tx, f findings, trouble error, actor string) (err error) {
	if trouble == nil {
		if s.Troubles >= caseAfter {
			_, err = cases.ResolveAlone(ctx, tx, order.CaseSubscription, s.Provider, s.No)
		}
		s.Troubles, s.DueAt = 0, s.nextLook(tx.Now)
	} else {
		if actor == "" || s.Troubles == 0 {
			s.Troubles++
			s.DueAt = cmp.Or(order.NextAttempt(s.No, s.Troubles, tx.Now), tx.Now.Add(4*slowestWatch))
			if s.Wanted != "" {
				s.DueAt = earliest(s.DueAt, tx.Now.Add(cancelGap))
			}
			if s.Troubles == caseAfter {
				s.CaseUntil = s.PeriodEnd
				cases.OpenAlone(tx, order.Case{Kind: order.CaseSubscription, UserID: s.UserID, Provider: s.Provider, Account: s.Account, TradeNo: s.No, Amount: s.Sum(s.Price)})
			}
		}
		s.tell(tx, order.Event{Kind: order.SubscriptionUnknown, Source: order.FromQuery, Actor: actor, Detail: order.Detail{Problem: trouble.Error(), NextAt: s.DueAt}})
	}
	if moreToList := !f.listedUntil.IsZero() && f.listedUntil.Before(f.askedAt); moreToList || f.overtaken {
		s.DueAt = tx.Now
	}
	return err
}
