package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/transition"
)

const (
	// DefaultGraceDays is how long the provider keeps trying a renewal that failed.
	DefaultGraceDays = 3
	maxGraceDays     = 5
	// claimFor covers the four calls of a first sign-up.
	claimFor = 5 * provider.Timeout
	// linkLife is assumed of a link that comes with no deadline.
	linkLife = 24 * time.Hour
)

// New is what the merchant asks for.
type New struct {
	UserID    string `json:"user_id"`
	SKU       string `json:"sku"`
	Email     string `json:"email"`
	GraceDays int64  `json:"grace_days"`
}

var errUnknown = fault.New(fault.Unavailable, "signup_unknown")

// SignUp gives the user's subscription to the product that is not over, or else makes one, with the link that starts it.
// One to another product is a Conflict fault. After an Unavailable fault the call is safe to repeat.
func (s *Service) SignUp(ctx context.Context, actor string, n New) (sub *Subscription, created bool, err error) {
	err = cmp.Or(fault.UserID(n.UserID), catalog.CheckIdentifier("sku", n.SKU), fault.Range("grace_days", n.GraceDays, 0, maxGraceDays))
	if n.Email != "" {
		err = cmp.Or(err, fault.Email("email", n.Email))
	}
	for patience := time.Now().Add(provider.Timeout); err == nil; {
		var claimed bool
		sub, claimed, err = s.claim(ctx, actor, n)
		switch {
		case err != nil:
		case claimed:
			if sub, err = s.create(context.WithoutCancel(ctx), sub, n.Email); err == nil && !sub.Over() {
				return sub, true, nil
			}
		case sub.State == provider.Pending && sub.SignURL != "" && !s.DB.Now().Before(sub.SignBy):
			// Its link is dead, but may have been paid in its last moment.
			if sub, err = s.Sync(ctx, sub.No, ""); err == nil && sub.State == provider.Pending {
				err = errUnknown
			}
		case sub.Product.SKU != n.SKU:
			err = fault.New(fault.Conflict, "already_subscribed", sub.No, sub.Product.SKU)
		case sub.State != provider.Pending || sub.SignURL != "":
			return sub, false, nil
		case time.Now().After(patience):
			err = errUnknown
		default:
			time.Sleep(50 * time.Millisecond) // A twin of this call is making the link.
		}
	}
	return nil, false, err
}

// claim finds the user's subscription that is not over, or stores a new one. It reports whether this call is to create it at the provider.
func (s *Service) claim(ctx context.Context, actor string, n New) (sub *Subscription, claimed bool, err error) {
	err = s.DB.InTx(ctx, func(tx *postgres.Tx) error {
		var no string
		tx.Lock("subscriptions of " + n.UserID)
		err := tx.Read(ctx, &no, `SELECT to_json(subscription_no) FROM subscriptions WHERE user_id = ? AND state NOT IN ('cancelled', 'expired')
			ORDER BY sku = ? DESC, created_at DESC LIMIT 1`, n.UserID, n.SKU)
		if errors.Is(err, postgres.ErrNotFound) {
			sub, err = s.draft(ctx, tx, actor, n)
		} else if err == nil {
			sub, err = Read(ctx, tx, no)
		}
		if err != nil {
			return err
		}
		if claimed = sub.State == provider.Pending && sub.SignURL == "" && sub.Product.SKU == n.SKU && !sub.ClaimedUntil.After(tx.Now); claimed {
			sub.ClaimedUntil = tx.Now.Add(claimFor)
			sub.SignBy, sub.DueAt = sub.ClaimedUntil, sub.ClaimedUntil
			save(tx, sub)
		}
		return nil
	})
	return sub, claimed, err
}

func (s *Service) draft(ctx context.Context, tx *postgres.Tx, actor string, n New) (*Subscription, error) {
	to, ok := s.subscriber()
	if !ok {
		return nil, fault.New(fault.Conflict, "needs_alipay")
	}
	product, err := catalog.Current(ctx, tx, n.SKU)
	if err := cmp.Or(err, to.AcceptPlan(product)); err != nil {
		return nil, err
	}
	sub := &Subscription{
		No: transition.NewNumber("SB", tx.Now), UserID: n.UserID, Product: product, Price: product.Minor, GraceDays: int(n.GraceDays),
		Provider: to.Name(), Account: to.Account(), State: provider.Pending, CreatedAt: tx.Now,
	}
	ledger.OpenAccount(tx, n.UserID)
	sub.tell(tx, order.Event{Kind: order.SubscriptionCreated, Source: order.FromMerchant, Actor: actor})
	return sub, nil
}

// create gets a claimed subscription its link. If an earlier call made it and lost the link, it ends as expired.
func (s *Service) create(ctx context.Context, sub *Subscription, email string) (*Subscription, error) {
	signup, failure := s.subscribe(ctx, sub, email)
	refusal, refused := errors.AsType[provider.Refusal](failure)
	sub, err := s.locked(ctx, sub.No, func(tx *postgres.Tx, sub *Subscription) error {
		sub.ClaimedUntil, sub.Reference = time.Time{}, cmp.Or(sub.Reference, signup.Reference)
		e := order.Event{Kind: order.SubscriptionOffered, Source: order.FromStart}
		switch {
		case refused:
			e.Kind, e.Code, e.Detail.Problem = order.SubscriptionRefused, refusal.Code, refusal.Text
			sub.lapse(tx.Now)
		case failure != nil:
			e.Kind, e.Detail.Problem = order.SubscriptionUnknown, failure.Error()
		case signup.URL == "":
			e.Kind = order.SubscriptionExpired
			sub.lapse(tx.Now)
		default:
			sub.SignURL, sub.AppURL, sub.SignBy = signup.URL, signup.AppURL, cmp.Or(signup.Until, tx.Now.Add(linkLife))
		}
		if sub.tell(tx, e); e.Kind != order.SubscriptionUnknown {
			sub.DueAt = sub.nextLook(tx.Now)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case refused:
		return nil, fault.New(fault.Conflict, "provider_refused", refusal.Error())
	case failure != nil:
		return nil, errUnknown
	}
	return sub, nil
}

// lapse ends a sign-up. If its link is paid all the same, the subscription comes back.
func (s *Subscription) lapse(now time.Time) {
	if s.State == provider.Pending {
		s.State, s.EndedAt = provider.Expired, now
	}
}

func (s *Service) subscribe(ctx context.Context, sub *Subscription, email string) (signup provider.Signup, err error) {
	if sub.Customer != "" {
		standing, err := s.look(ctx, sub)
		if err != nil {
			return signup, errors.New(err.Error()) // Even a refusal of the query leaves the first call unknown.
		}
		if standing.Reference != "" {
			return provider.Signup{Reference: standing.Reference}, nil
		}
	}
	plan, err := s.theirID(ctx, sub, "plan", planKey(sub.Product), func(to provider.Subscriber) (string, error) { return to.CreatePlan(ctx, sub.Product) })
	if err != nil {
		return signup, err
	}
	customer, err := s.theirID(ctx, sub, "customer", sub.UserID, func(to provider.Subscriber) (string, error) { return to.CreateCustomer(ctx, sub.UserID, email) })
	if err == nil {
		sub, err = s.locked(ctx, sub.No, func(_ *postgres.Tx, sub *Subscription) error {
			sub.Plan, sub.Customer = plan, customer
			return nil
		})
	}
	if err != nil {
		return signup, err
	}
	err = s.ask(ctx, sub, func(to provider.Subscriber) (err error) {
		signup, err = to.Subscribe(ctx, sub.agreement())
		return err
	})
	return signup, err
}

func planKey(p order.Product) string { return fmt.Sprint(p.SKU, " ", p.Version) }

// theirID gives what the provider calls something of ours, and has it made the first time.
func (s *Service) theirID(ctx context.Context, sub *Subscription, kind, ours string, create func(provider.Subscriber) (string, error)) (id string, err error) {
	err = s.DB.Read(ctx, &id, "SELECT to_json(theirs) FROM provider_ids WHERE (account, kind, ours) = (?, ?, ?)", sub.Account, kind, ours)
	if !errors.Is(err, postgres.ErrNotFound) {
		return id, err
	}
	err = s.ask(ctx, sub, func(to provider.Subscriber) (err error) {
		id, err = create(to)
		return err
	})
	if err == nil {
		err = s.DB.Read(ctx, &id, "INSERT INTO provider_ids AS i VALUES (?, ?, ?, ?) ON CONFLICT (account, kind, ours) DO UPDATE SET theirs = i.theirs RETURNING to_json(theirs)", sub.Account, kind, ours, id)
	}
	return id, err
}
