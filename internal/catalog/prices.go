package catalog

import (
	"cmp"
	"context"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// MaxRate keeps a call's cost, before it is divided by a million, inside an int64.
const MaxRate = 1_000_000_000

// Rates are credits for a million tokens.
type Rates struct {
	Input       int64 `json:"input"`
	CachedInput int64 `json:"cached_input"`
	Output      int64 `json:"output"`
}

// Price is one version of what a model costs.
type Price struct {
	Model   string `json:"model"`
	Version int    `json:"version"`
	Rates
}

// PutPrice stores the rates as the model's current version, unless they already are. It reports whether the model is new.
func PutPrice(ctx context.Context, db *postgres.DB, by authz.Actor, model string, r Rates) (p Price, created bool, err error) {
	err = cmp.Or(fault.Line("model", model, 128),
		fault.Range("input", r.Input, 0, MaxRate), fault.Range("cached_input", r.CachedInput, 0, MaxRate), fault.Range("output", r.Output, 0, MaxRate))
	if err != nil {
		return p, false, err
	}
	err = db.InTx(ctx, func(tx *postgres.Tx) error {
		tx.Lock("price " + model)
		err := tx.Read(ctx, &p, "SELECT coalesce((SELECT to_json(p) FROM prices p WHERE model = ? ORDER BY version DESC LIMIT 1), '{}')", model)
		if created = p.Version == 0; err != nil || (!created && p.Rates == r) {
			return err
		}
		entry := audit.Entry{Action: audit.PutPrice, Target: model}
		if !created {
			entry.Before = postgres.JSON(p)
		}
		p = Price{Model: model, Version: p.Version + 1, Rates: r}
		entry.After = postgres.JSON(p)
		tx.Write("INSERT INTO prices VALUES (?, ?, ?, ?, ?, ?)", model, p.Version, r.Input, r.CachedInput, r.Output, tx.Now)
		audit.Record(tx, by, entry)
		return nil
	})
	return p, created, err
}

// Prices lists each model's current price.
func Prices(ctx context.Context, db postgres.Reader) (prices []Price, err error) {
	err = db.Read(ctx, &prices, "SELECT coalesce(json_agg(p), '[]') FROM (SELECT DISTINCT ON (model) * FROM prices ORDER BY model, version DESC) p")
	return prices, err
}

// Terms are the prices and limits in force.
type Terms struct {
	Prices []Price
	Limits
}

// ReadTerms reads them for an admin.
func ReadTerms(ctx context.Context, db *postgres.DB, by authz.Actor) (t Terms, err error) {
	if err := audit.Require(ctx, db, by, authz.Administer, audit.Entry{Action: audit.ViewAdmin}); err != nil {
		return t, err
	}
	if t.Prices, err = Prices(ctx, db); err == nil {
		t.Limits, err = ShopLimits(ctx, db)
	}
	return t, err
}
