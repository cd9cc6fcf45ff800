package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// Limits are the shop's, or one user's own.
type Limits struct {
	// DailyCredits is the most that a user may spend in a calendar day. Nil is no limit, or for a user the shop's.
	DailyCredits *int64 `json:"daily_credits"`
	// MinimumTopUp is in minor units, by currency. Only the shop has one.
	MinimumTopUp map[string]int64 `json:"minimum_top_up"`
}

// Minimums lists the minimum top-ups.
func (l Limits) Minimums() (amounts []money.Amount) {
	for _, currency := range slices.Sorted(maps.Keys(l.MinimumTopUp)) {
		amounts = append(amounts, money.Amount{Minor: l.MinimumTopUp[currency], Currency: currency})
	}
	return amounts
}

// SetLimits replaces a user's limits, or with no user the shop's.
func SetLimits(ctx context.Context, db *postgres.DB, by authz.Actor, userID string, l Limits) (_ Limits, err error) {
	if l.DailyCredits != nil {
		err = fault.Range("daily_credits", *l.DailyCredits, 0, MaxCredits)
	}
	for currency, minor := range l.MinimumTopUp {
		if !money.Known(currency) {
			return l, fault.Field("minimum_top_up", "currency", postgres.Excerpt(currency, 20))
		}
		err = cmp.Or(err, fault.Range("minimum_top_up", minor, 1, MaxAmount))
	}
	if err != nil {
		return l, err
	}
	if l.MinimumTopUp == nil {
		l.MinimumTopUp = map[string]int64{}
	}
	return l, db.InTx(ctx, func(tx *postgres.Tx) error {
		before := Limits{MinimumTopUp: map[string]int64{}}
		tx.Write("INSERT INTO limits VALUES (?) ON CONFLICT DO NOTHING", userID)
		err := tx.Read(ctx, &before, "SELECT to_json(l) FROM limits l WHERE user_id = ? FOR UPDATE", userID)
		if entry := (audit.Entry{Action: audit.SetLimits, UserID: userID, Before: postgres.JSON(before), After: postgres.JSON(l)}); entry.Before != entry.After {
			tx.Write("UPDATE limits SET daily_credits = ?, minimum_top_up = ? WHERE user_id = ?", l.DailyCredits, postgres.JSON(l.MinimumTopUp), userID)
			audit.Record(tx, by, entry)
		}
		return err
	})
}

// ShopLimits reads the limits that hold for everyone.
func ShopLimits(ctx context.Context, db postgres.Reader) (l Limits, err error) {
	err = db.Read(ctx, &l, "SELECT to_json(l) FROM limits l WHERE user_id = ''")
	return l, err
}

// CheckTopUp refuses a product that gives nothing but credits, and costs less than the minimum.
func CheckTopUp(ctx context.Context, db postgres.Reader, p order.Product) error {
	if p.Grants != (order.Grants{Credits: p.Credits}) {
		return nil
	}
	limits, err := ShopLimits(ctx, db)
	if least := limits.MinimumTopUp[p.Currency]; p.Minor < least {
		return fault.Field("sku", "below_minimum_top_up", p.Amount.String(), money.Amount{Minor: least, Currency: p.Currency}.String())
	}
	return err
}
