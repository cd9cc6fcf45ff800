package staff

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

const maxViews = 20

// lists are the pages whose filters can be saved.
var lists = []string{"/orders", "/cases", "/inbox"}

// View is a list with its filters, under a person's own name for it.
type View struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// SaveView keeps a view for by, in place of any with the same name.
func (d *Directory) SaveView(ctx context.Context, by authz.Actor, v View) error {
	if err := audit.Require(ctx, d.db, by, authz.ReadOrders, audit.Entry{Action: audit.SetPreferences}); err != nil {
		return err
	}
	v.Name = strings.TrimSpace(v.Name)
	list, filters, _ := strings.Cut(v.Path, "?")
	if _, err := url.ParseQuery(filters); err != nil || !slices.Contains(lists, list) {
		return fault.Field("path", "one_of", strings.Join(lists, ", "))
	}
	if err := cmp.Or(fault.Line("name", v.Name, 40), fault.Line("path", v.Path, 2000)); err != nil {
		return err
	}
	return d.db.InTx(ctx, func(tx *postgres.Tx) error {
		tx.Lock("views of " + by.Email)
		tx.Write("INSERT INTO saved_views VALUES (?0, ?1, ?2) ON CONFLICT (staff_id, name) DO UPDATE SET path = ?2", by.ID, v.Name, v.Path)
		var saved int
		err := tx.Read(ctx, &saved, "SELECT to_json(count(*)) FROM saved_views WHERE staff_id = ?", by.ID)
		if saved > maxViews {
			return fault.Field("name", "too_many_views", maxViews)
		}
		return err
	})
}

// DeleteView drops one of by's views.
func (d *Directory) DeleteView(ctx context.Context, by authz.Actor, name string) error {
	if err := audit.Require(ctx, d.db, by, authz.ReadOrders, audit.Entry{Action: audit.SetPreferences}); err != nil {
		return err
	}
	_, err := d.db.ExecContext(ctx, "DELETE FROM saved_views WHERE staff_id = ? AND name = ?", by.ID, name)
	return err
}
