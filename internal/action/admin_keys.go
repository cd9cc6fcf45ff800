package action

import (
	"context"
	"strconv"

	"paydesk/internal/apikey"
	"paydesk/internal/audit"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
)

// A key can set any price, so a new one always needs a lead.
var createKey = change(definition{
	name: audit.CreateKey,
	setting: &setting{
		target: field("name"),
		read:   func(context.Context, postgres.Reader, string) (standing, error) { return standing{}, nil },
		secret: &secret{waits: apikey.Waits, issue: func(_ *Service, tx *postgres.Tx, id int64) string { return apikey.Issue(tx, id) }},
	},
	fields: func(i18n.Locale, subject) []Field { return []Field{{Name: "name"}} },
	parse:  func(s subject, _ Input) (Params, error) { return Params{}, apikey.CheckName(s.target) },
	effects: func(l i18n.Locale, _ subject, _ Params) []string {
		return []string{l.T("effect.create-api-key"), l.T("effect.key_once")}
	},
}, func(subject, Params) bool { return true }, func(_ context.Context, tx *postgres.Tx, s subject, r *Request) error {
	apikey.Reserve(tx, s.target, r.ID)
	return nil
})

var revokeKey = change(definition{
	name: audit.RevokeKey,
	setting: &setting{
		target: field("key"),
		read: func(ctx context.Context, db postgres.Reader, target string) (s standing, err error) {
			id, _ := strconv.ParseInt(target, 10, 64)
			s.key, err = apikey.Find(ctx, db, id)
			s.state = s.key.State()
			return s, err
		},
	},
	blocked: func(s subject) string { return when(s.setting.key.ID == 0 || s.setting.key.Revoked(), "no_key") },
	fields:  func(_ i18n.Locale, s subject) []Field { return []Field{{Name: "key", Default: s.target, Hidden: true}} },
	effects: func(l i18n.Locale, s subject, _ Params) []string {
		return []string{l.T("effect.revoke-api-key", s.setting.key.Name, s.setting.key.Hint)}
	},
}, never, func(_ context.Context, tx *postgres.Tx, s subject, _ *Request) error {
	apikey.End(tx, s.setting.key)
	return nil
})
