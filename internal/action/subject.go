package action

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
	"paydesk/internal/subscription"
)

// ref names what a request is about, and who makes it. An id of 0 stands for none.
type ref struct {
	def             *definition
	by              authz.Actor
	orderID, caseID int64
	target          string
	subscriptionNo  string
}

// subject is what an action is judged on. Order is nil for a case that has none, and inCase for an action on
// an order. An admin's change has only a setting, and an action on a subscription only that.
type subject struct {
	ref
	*order.Order
	inCase       *order.Case
	standing     ledger.Standing
	setting      standing
	subscription *subscription.Subscription
	now          time.Time
}

// readSubject reads without locking, for a preview.
func (s *Service) readSubject(ctx context.Context, of ref) (about subject, err error) {
	about.ref, about.now = of, s.db.Now()
	if of.caseID != 0 {
		about.inCase, err = cases.Read(ctx, s.db, of.caseID)
	}
	if of.orderID != 0 && err == nil {
		about.Order, err = orderdb.ByID(ctx, s.db, of.orderID)
	}
	return about, cmp.Or(err, about.readStanding(ctx, s.db))
}

// lockSubject locks the order's chain, the case and the user's account, or else the subscription or the settings. Those locks guard their requests too.
func lockSubject(ctx context.Context, tx *postgres.Tx, of ref) (about subject, chain order.Chain, err error) {
	if about.ref = of; of.def.setting != nil {
		staff.LockSettings(tx)
	}
	if of.orderID != 0 {
		chain, err = orderdb.Lock(ctx, tx, of.orderID)
	}
	if of.caseID != 0 && err == nil {
		about.inCase, err = cases.Hold(ctx, tx, of.caseID)
	}
	if about.Order, about.now = chain.Order, tx.Now; err == nil {
		err = about.readStanding(ctx, tx)
	}
	return about, chain, err
}

func (s *subject) readStanding(ctx context.Context, db postgres.Reader) (err error) {
	if s.def.setting != nil {
		s.setting, err = s.def.setting.read(ctx, db, s.target)
	}
	if s.subscriptionNo != "" {
		s.subscription, err = subscription.Read(ctx, db, s.subscriptionNo)
	}
	if s.Order != nil {
		s.standing, err = ledger.ReadStanding(ctx, db, s.UserID, s.ID)
	}
	return err
}

// String is the subject for the audit log's before and after.
func (s subject) String() string {
	if sub := s.subscription; sub != nil {
		return fmt.Sprintf("subscription=%s ends=%s", sub.State, cmp.Or(string(sub.Wanted), when(sub.Ending, string(subscription.AtPeriodEnd)), when(sub.Over(), "now"), "never"))
	}
	if s.Order == nil {
		return s.setting.state
	}
	var text strings.Builder
	fmt.Fprintf(&text, "order=%s", s.State)
	for _, d := range s.Deliveries {
		fmt.Fprintf(&text, " %s=%s", d.Kind, d.State)
	}
	for _, r := range s.Refunds {
		fmt.Fprintf(&text, " %s=%s", r.No, r.State)
	}
	fmt.Fprintf(&text, " balance=%d", s.standing.Credits)
	if until := s.standing.MemberUntil; !until.IsZero() {
		text.WriteString(" member_until=" + until.UTC().Format(time.RFC3339))
	}
	return text.String()
}

// Facts are what a request rested on. One more poll, or one more failed attempt, changes none of them.
type Facts struct {
	Paid     bool  `json:"paid,omitempty"`
	Received int64 `json:"received,omitempty"`
	// Refundable is the money that no refund has claimed.
	Refundable int64 `json:"refundable,omitempty"`
	// Owed lists the undelivered entitlements.
	Owed     string `json:"owed,omitempty"`
	Payments int    `json:"payments,omitempty"`
	// Granted is the compensation on the order so far, in credits and days together.
	Granted  int64 `json:"granted,omitempty"`
	Adjusted int64 `json:"adjusted,omitempty"`
	Stake    int64 `json:"stake,omitempty"`
	// Revision is that of a setting.
	Revision int `json:"revision,omitempty"`
}

// moneyFacts are where the order's money and delivery stand.
func (s subject) moneyFacts() Facts {
	facts := Facts{Paid: s.State == order.Paid, Received: s.Received().Minor, Owed: fmt.Sprint(s.Owed())}
	for _, p := range s.RefundablePayments() {
		facts.Refundable += s.Refundable(p)
	}
	return facts
}

// changedSince names the first fact that differs from then, or is empty.
func (f Facts) changedSince(then Facts) string {
	switch {
	case f.Paid != then.Paid || f.Received != then.Received:
		return "money_arrived"
	case f.Refundable != then.Refundable:
		return "money_refunded"
	case f.Granted != then.Granted:
		return "compensated_since"
	case f.Adjusted != then.Adjusted:
		return "adjusted_since"
	case f.Owed != then.Owed:
		return "delivery_changed"
	case f.Stake != then.Stake:
		return "stake_changed"
	case f.Revision != then.Revision:
		return "setting_changed"
	case f != then:
		return "payment_started"
	}
	return ""
}

// objection names why a request can no longer run on the subject, or is empty.
func (def *definition) objection(s subject, r *Request) (why string) {
	switch {
	case def.restsOn == nil:
		return ""
	case r.RunID != 0 && r.Params.Credits > 0:
		return "" // Goodwill is for having been affected, so it stands if the order is repaired meanwhile.
	case def.objects != nil:
		why = def.objects(s, r)
	case def.blocked != nil:
		why = def.blocked(s)
	}
	facts := def.restsOn(s)
	if !r.NeedsApproval {
		facts.Granted = r.Facts.Granted // No approver relied on it, and the allowance has summed the grants.
	}
	return cmp.Or(why, facts.changedSince(r.Facts))
}
