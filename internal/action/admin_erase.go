package action

import (
	"context"
	"fmt"

	"paydesk/internal/audit"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
	"paydesk/internal/transition"
)

var eraseBuyer = change(definition{
	name: audit.EraseBuyer,
	setting: &setting{
		target: field("user"),
		read: func(ctx context.Context, db postgres.Reader, userID string) (s standing, err error) {
			var orders struct{ All, Naming int }
			err = db.Read(ctx, &orders, `SELECT json_build_object('all', count(*), 'naming', count(*) FILTER (WHERE email <> '' OR EXISTS (
				SELECT FROM payments WHERE order_id = o.id AND phone || payer <> ''))) FROM orders o WHERE user_id = ?`, userID)
			s.state = when(orders.All > 0, fmt.Sprint("orders_with_contacts=", orders.Naming))
			return s, err
		},
	},
	fields: func(i18n.Locale, subject) []Field { return []Field{{Name: "user"}} },
	parse: func(s subject, _ Input) (Params, error) {
		if s.setting.state == "" {
			return Params{}, fault.Field("user", "no_user")
		}
		return Params{}, nil
	},
	effects: func(l i18n.Locale, _ subject, _ Params) []string {
		return []string{l.T("effect.erase-buyer"), l.T("effect.erase_keeps")}
	},
}, never, func(ctx context.Context, tx *postgres.Tx, s subject, _ *Request) error {
	return transition.EraseBuyer(ctx, tx, s.target)
})
