package action

import (
	"cmp"
	"context"
	"strconv"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
)

var allowances = []struct {
	role authz.Role
	unit string
	most int64
}{{authz.Agent, "credits", maxCredits}, {authz.Agent, "days", maxDays}, {authz.Lead, "credits", maxCredits}, {authz.Lead, "days", maxDays}}

var setRules = change(definition{
	name: "set-rules",
	setting: &setting{
		target: func(Input) string { return "rules" },
		read: func(ctx context.Context, db postgres.Reader, _ string) (s standing, err error) {
			s.rules, err = currentRules(ctx, db)
			s.state, s.revision = postgres.JSON(s.rules), s.rules.Version
			return s, err
		},
	},
	fields: func(l i18n.Locale, s subject) (fields []Field) {
		for _, a := range allowances {
			fields = append(fields, Field{Name: string(a.role) + "_" + a.unit, Default: strconv.FormatInt(*s.setting.rules.allowance(a.role, a.unit), 10)})
		}
		return append(fields, yesOrNo(l, "agents_close", s.setting.rules.AgentsClose))
	},
	parse: func(s subject, in Input) (p Params, err error) {
		closing, err := in.choice("agents_close", "no", "yes")
		p.Rules = Rules{Version: s.setting.rules.Version, AgentsClose: closing == "yes"}
		for _, a := range allowances {
			limit, limitErr := in.number(string(a.role)+"_"+a.unit, 0, a.most)
			*p.Rules.allowance(a.role, a.unit), err = limit, cmp.Or(err, limitErr)
		}
		if p.Rules == s.setting.rules {
			err = cmp.Or(err, error(fault.New(fault.Invalid, "unchanged")))
		}
		p.Rules.Version++
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) (effects []string) {
		before := s.setting.rules.Lines(l.Language)
		for i, line := range p.Rules.Lines(l.Language) {
			if line != before[i] {
				effects = append(effects, l.T("effect.now", before[i]), l.T("effect.becomes", line))
			}
		}
		return append(effects, l.T("effect.set-rules"))
	},
}, loosens, func(_ context.Context, tx *postgres.Tx, _ subject, r *Request) error {
	u := r.Params.Rules
	tx.Write("INSERT INTO rules VALUES (?, ?, ?, ?, ?, ?)", u.Version, u.AgentCredits, u.AgentDays, u.LeadCredits, u.LeadDays, u.AgentsClose)
	return nil
})

func loosens(s subject, p Params) bool {
	for _, a := range allowances {
		if *p.Rules.allowance(a.role, a.unit) > *s.setting.rules.allowance(a.role, a.unit) {
			return true
		}
	}
	return p.Rules.AgentsClose && !s.setting.rules.AgentsClose
}
