// Package catalog keeps products. A change makes a new version; an order keeps the version that it was sold.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// Limits of a product. They keep every sum far inside an int64.
const (
	MaxAmount  = 1_000_000_000_000
	MaxCredits = 1_000_000_000_000
	MaxDays    = 36_500
)

var identifier = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$`)

// CheckIdentifier checks a SKU or an order number.
func CheckIdentifier(field, value string) error {
	if value == "" {
		return fault.Field(field, "required")
	}
	if !identifier.MatchString(value) {
		return fault.Field(field, "identifier")
	}
	return nil
}

// Put stores p as the current version of its SKU, unless it already is. It reports whether the SKU is new.
func Put(ctx context.Context, db *postgres.DB, by authz.Actor, p order.Product) (_ order.Product, created bool, err error) {
	if err := Check(p); err != nil {
		return p, false, err
	}
	err = db.InTx(ctx, func(tx *postgres.Tx) error {
		current, err := Find(ctx, tx, p.SKU)
		if p.Version, created = current.Version, current.Version == 0; p == current || err != nil {
			return err
		}
		p.Version++
		Add(tx, p)
		entry := audit.Entry{Action: audit.PutProduct, After: postgres.JSON(p), Target: p.SKU}
		if !created {
			entry.Before = postgres.JSON(current)
		}
		audit.Record(tx, by, entry)
		return nil
	})
	return p, created, err
}

// Find is Current with the zero product for an unknown SKU. In a transaction, the SKU gets no other version until it ends.
func Find(ctx context.Context, db postgres.Reader, sku string) (order.Product, error) {
	if tx, ok := db.(*postgres.Tx); ok {
		tx.Lock("product " + sku)
	}
	p, err := Current(ctx, db, sku)
	if fault.Is(err, fault.Invalid) {
		return order.Product{}, nil
	}
	return p, err
}

// Add stores the version after the one that Find gave.
func Add(tx *postgres.Tx, p order.Product) {
	tx.Write("INSERT INTO products VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", p.SKU, p.Version, p.Name, p.Minor, p.Currency, p.Credits, p.MembershipDays, p.Webhook, tx.Now, p.ServiceID)
}

// List gives an admin the current versions, by SKU, after the one named.
func List(ctx context.Context, db *postgres.DB, by authz.Actor, after string) (page postgres.Page[order.Product], err error) {
	if err := audit.Require(ctx, db, by, authz.Administer, audit.Entry{Action: audit.ViewAdmin}); err != nil {
		return page, err
	}
	err = db.Read(ctx, &page.Rows, `SELECT coalesce(json_agg(p), '[]') FROM (
		SELECT DISTINCT ON (sku) * FROM products WHERE sku > ? ORDER BY sku, version DESC LIMIT ?) p`, after, postgres.PageSize+1)
	if len(page.Rows) > postgres.PageSize {
		page.Rows, page.Next = page.Rows[:postgres.PageSize], page.Rows[postgres.PageSize-1].SKU
	}
	return page, err
}

// Current reads the newest version of a product. An unknown SKU is an Invalid fault.
func Current(ctx context.Context, db postgres.Reader, sku string) (p order.Product, err error) {
	err = db.Read(ctx, &p, "SELECT to_json(p) FROM products p WHERE sku = ? ORDER BY version DESC LIMIT 1", sku)
	if errors.Is(err, postgres.ErrNotFound) {
		return p, fault.Field("sku", "no_product", sku)
	}
	if err != nil {
		return p, fmt.Errorf("read product %s: %w", sku, err)
	}
	return p, nil
}

// Check gives an Invalid fault for a product that cannot be sold.
func Check(p order.Product) error {
	err := cmp.Or(
		CheckIdentifier("sku", p.SKU),
		fault.Line("name", p.Name, 200),
		fault.Range("amount", p.Minor, 1, MaxAmount),
		fault.Line("currency", p.Currency, 20),
		fault.Range("credits", p.Credits, 0, MaxCredits),
		fault.Range("membership_days", int64(p.MembershipDays), 0, MaxDays),
	)
	if p.ServiceID != "" {
		err = cmp.Or(err, CheckIdentifier("service_id", p.ServiceID))
	}
	switch {
	case err != nil:
		return err
	case !money.Known(p.Currency):
		return fault.Field("currency", "currency", p.Currency)
	case len(p.Kinds()) == 0:
		return fault.New(fault.Invalid, "no_grants")
	}
	return nil
}
