package casework

import (
	"context"
	"slices"
	"strings"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/cases"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
)

// Runbooks reads the texts for a kind of case, for a lead to edit.
func (d Desk) Runbooks(ctx context.Context, by authz.Actor, kind order.CaseKind) (cases.Runbooks, error) {
	if err := audit.Require(ctx, d.DB, by, authz.EditRunbooks, audit.Entry{Action: audit.EditRunbook}); err != nil {
		return nil, err
	}
	if !slices.Contains(order.CaseKinds, kind) {
		return nil, fault.New(fault.NotFound, "no_page")
	}
	return cases.ReadRunbooks(ctx, d.DB, kind)
}

// SetRunbooks stores a kind's text in each language. An empty one brings the built-in text back.
func (d Desk) SetRunbooks(ctx context.Context, by authz.Actor, kind order.CaseKind, typed func(field string) string) error {
	current, err := d.Runbooks(ctx, by, kind)
	if err != nil {
		return err
	}
	return d.DB.InTx(ctx, func(tx *postgres.Tx) error {
		for _, l := range i18n.Languages {
			body, err := written(l.Tag, typed(l.Tag))
			if err != nil {
				return err
			}
			if before := strings.TrimSpace(current.For(l, kind)); body != before {
				cases.SetRunbook(tx, kind, l, body)
				audit.Record(tx, by, audit.Entry{Action: audit.EditRunbook, Detail: string(kind) + " " + l.Tag, Before: before, After: body})
			}
		}
		return nil
	})
}
