package subscription

import (
	"cmp"
	"context"
	"errors"
	"time"

	"paydesk/internal/fault"
	"paydesk/internal/gate"
	"paydesk/internal/money"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
	"paydesk/internal/transition"
)

// Service changes subscriptions.
type Service struct {
	DB          *postgres.DB
	Transitions *transition.Service
	Messages    *notify.Service
	Gate        *gate.Gate
}

// Read finds a subscription. In a transaction, it cannot change until that ends. It checks no permission.
func Read(ctx context.Context, db postgres.Reader, no string) (sub *Subscription, err error) {
	if tx, ok := db.(*postgres.Tx); ok {
		tx.Lock("subscription " + no)
		defer tx.Restamp()
	}
	if err = db.Read(ctx, &sub, "SELECT to_json(s) FROM subscription_rows s WHERE subscription_no = ?", no); errors.Is(err, postgres.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "no_subscription")
	}
	return sub, err
}

// locked runs work on a subscription and saves what it made of it. It tells the merchant of any change that they can see.
func (s *Service) locked(ctx context.Context, no string, work func(*postgres.Tx, *Subscription) error) (sub *Subscription, err error) {
	err = s.DB.InTx(ctx, func(tx *postgres.Tx) (err error) {
		if sub, err = Read(ctx, tx, no); err != nil {
			return err
		}
		return s.change(tx, sub, func() error { return work(tx, sub) })
	})
	return sub, err
}

func (s *Service) change(tx *postgres.Tx, sub *Subscription, work func() error) error {
	was := *sub
	err := work()
	if save(tx, sub); was.State != sub.State || was.Ending != sub.Ending || was.Product != sub.Product {
		s.Messages.Subscription(tx, sub.Public(tx.Now))
	}
	return err
}

const changing = `sku, version, customer, plan, reference, state, ending, cancel_wanted, price, next_price, sign_url, app_url, awaited_refund, troubles,
	sign_by, period_start, period_end, grace_end, ended_at, covered_until, case_until, listed_until, known_at, claimed_until, due_at`

func save(tx *postgres.Tx, sub *Subscription) {
	row := struct {
		*Subscription
		SKU     string `json:"sku"`
		Version int    `json:"version"`
	}{sub, sub.Product.SKU, sub.Product.Version}
	tx.Write("INSERT INTO subscriptions SELECT * FROM json_populate_record(NULL::subscriptions, ?) ON CONFLICT (subscription_no) DO UPDATE SET ("+changing+") = (SELECT "+
		changing+" FROM (SELECT excluded.*) e)", postgres.JSON(row))
}

func (s *Subscription) tell(tx *postgres.Tx, e order.Event) {
	e.SubscriptionNo, e.Detail.Provider = s.No, s.Provider
	switch e.Kind {
	case order.SubscriptionPlanChanged:
		e.Detail.Money = s.Sum(cmp.Or(e.Detail.Money.Minor, s.Price))
	case order.SubscriptionPlanBooked:
		e.Detail.Money = s.Sum(s.NextPrice)
	}
	orderdb.Append(tx, 0, e)
}

func (s *Service) subscriber() (provider.Subscriber, bool) {
	return provider.Offering[provider.Subscriber](s.Transitions.Providers())
}

// ask makes one call about a subscription, through the gate.
func (s *Service) ask(ctx context.Context, sub *Subscription, call func(provider.Subscriber) error) (err error) {
	to, ok := s.subscriber()
	if !ok || to.Account() != sub.Account {
		return errors.New("this server is not set up for the subscription's merchant account")
	}
	held := s.Gate.Call(ctx, sub.Provider, sub.No, func() bool {
		err = call(to)
		return provider.Answered(err)
	})
	return cmp.Or(held, err)
}

// Public is a subscription as the merchant sees it, in the API and in webhooks.
type Public struct {
	No      string                     `json:"subscription_no"`
	UserID  string                     `json:"user_id"`
	SKU     string                     `json:"sku"`
	State   provider.SubscriptionState `json:"state"`
	SignURL *string                    `json:"sign_url"`
	AppURL  string                     `json:"app_url,omitempty"`
	SignBy  time.Time                  `json:"sign_by,omitzero"`
	Ending  bool                       `json:"cancel_at_period_end"`
	Wanted  When                       `json:"cancel_requested,omitempty"`
	money.Amount
	PeriodStart time.Time `json:"period_start,omitzero"`
	PeriodEnd   time.Time `json:"period_end,omitzero"`
	GraceEnd    time.Time `json:"grace_end,omitzero"`
	CreatedAt   time.Time `json:"created_at"`
}

// Public gives the link only while it can be signed.
func (s *Subscription) Public(now time.Time) Public {
	whole := func(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }
	p := Public{
		No: s.No, UserID: s.UserID, SKU: s.Product.SKU, State: s.State, Ending: s.Ending, Amount: s.Sum(s.Price),
		PeriodStart: whole(s.PeriodStart), PeriodEnd: whole(s.PeriodEnd), GraceEnd: whole(s.GraceEnd), CreatedAt: whole(s.CreatedAt),
	}
	if s.State.Running() {
		p.Wanted = s.Wanted
	}
	if s.State == provider.Pending && s.SignURL != "" && now.Before(s.SignBy) {
		p.SignURL, p.AppURL, p.SignBy = new(s.SignURL), s.AppURL, whole(s.SignBy)
	}
	return p
}

// OfUser lists a user's newest subscriptions, for the merchant.
func OfUser(ctx context.Context, db postgres.Reader, userID string) (subs []*Subscription, err error) {
	err = db.Read(ctx, &subs, "SELECT to_json(ARRAY(SELECT to_json(s) FROM subscription_rows s WHERE user_id = ? ORDER BY created_at DESC LIMIT 100))", userID)
	return subs, err
}
