package usage

import (
	"cmp"
	"context"
	"encoding/json"

	"paydesk/internal/catalog"
	"paydesk/internal/fault"
	"paydesk/internal/ledger"
)

const maxDurationMS = 7 * 24 * 60 * 60 * 1000

// NewCharge is a finished call: its credits, or its model with the service's usage object.
type NewCharge struct {
	RequestID  string          `json:"request_id"`
	UserID     string          `json:"user_id"`
	Credits    *int64          `json:"credits"`
	Model      string          `json:"model"`
	Usage      json.RawMessage `json:"usage"`
	DurationMS int64           `json:"duration_ms"`
	OrderNo    string          `json:"order_no"`
}

func (n NewCharge) call() (c Call, err error) {
	c = Call{RequestID: n.RequestID, UserID: n.UserID, OrderNo: n.OrderNo, State: Charged, Model: n.Model, DurationMS: n.DurationMS}
	switch hasUsage := n.Usage != nil && string(n.Usage) != "null"; {
	case (n.Credits != nil) == hasUsage:
		return c, fault.Field("credits", "credits_or_usage")
	case hasUsage:
		c.Tokens, err = readTokens(n.Usage)
		err = cmp.Or(fault.Line("model", n.Model, 128), err)
	default:
		c.Credits = *n.Credits
		err = cmp.Or(fault.OptionalLine("model", n.Model, 128), fault.Range("credits", c.Credits, 1, catalog.MaxCredits))
	}
	return c, cmp.Or(err, fault.Range("duration_ms", n.DurationMS, 0, maxDurationMS))
}

// repeats compares what the merchant sent, and not the price, which may have changed since.
func (c Call) repeats(earlier Call) bool {
	given := earlier.Credits + earlier.Shortfall
	if earlier.BillingVersion > 0 {
		given = 0
	}
	return c.Credits == given && c.Tokens == earlier.Tokens && c.Model == earlier.Model && c.OrderNo == earlier.OrderNo && c.DurationMS == earlier.DurationMS
}

// Charge spends credits on a call, and settles its hold if it has one. A repeat gives the first charge again, and false.
// A call that the user cannot afford is refused and leaves nothing, unless it was held: that one takes what there is.
func (m Meter) Charge(ctx context.Context, n NewCharge) (c Call, created bool, err error) {
	if c, err = n.call(); err != nil {
		return c, false, err
	}
	err = m.locked(ctx, c, func(s spending) error {
		switch charged := s.Earlier != nil && s.Earlier.State == Charged; {
		case charged && !c.repeats(*s.Earlier):
			return errDiffers(c)
		case charged:
			c = *s.Earlier
			return nil
		case c.OrderNo != "" && s.OrderID == 0:
			return fault.Field("order_no", "replaces_unknown", c.OrderNo)
		case n.Credits == nil && s.Price == nil:
			return fault.Field("model", "no_price", c.Model)
		case n.Credits == nil:
			c.BillingVersion, c.Rates, c.Credits = s.Price.Version, s.Price.Rates, c.cost(s.Price.Rates)
		}
		affordable, err := s.afford(c.Credits)
		if c.Held = s.reserved(); err != nil && c.Held == 0 {
			return err
		}
		c.Credits, c.Shortfall, created = affordable, c.Credits-affordable, true
		s.save(&c)
		ledger.Book(s.tx, ledger.Entry{Key: "usage:" + c.RequestID, UserID: c.UserID, Kind: ledger.Usage, Credits: -c.Credits})
		s.tx.Write(`INSERT INTO usage_days AS d VALUES (?0, ?1, ?2, ?3, 1, ?4, currval('ledger_id_seq')) ON CONFLICT (user_id, day, model)
			DO UPDATE SET credits = d.credits + ?3, calls = d.calls + 1, last_at = ?4, last_entry = excluded.last_entry`, c.UserID, s.day, c.Model, c.Credits, c.At)
		return nil
	})
	return c, created, err
}
