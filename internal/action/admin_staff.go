package action

import (
	"cmp"
	"context"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
)

// Whoever gets into a lead's account can approve, into an admin's can change their own role, and into an agent's
// can spend its allowance. So making such an account, or opening a new way into one, needs another lead.

func memberSetting(leaves *secret) *setting {
	return &setting{
		target: func(in Input) string { return staff.Normalise(in.text("email")) },
		read: func(ctx context.Context, db postgres.Reader, email string) (s standing, err error) {
			if s.rules, err = currentRules(ctx, db); err != nil {
				return s, err
			}
			if s.member, err = staff.Find(ctx, db, email); s.member == nil || err != nil {
				return s, err
			}
			s.state, s.revision = s.member.State(), s.member.Revision
			if s.lastAdmin, err = staff.IsLastAdmin(ctx, db, s.member); err != nil {
				return s, err
			}
			err = db.Read(ctx, &s.lastLink, `SELECT coalesce((SELECT json_build_object('by', actor, 'at', at) FROM audit
				WHERE action = ? AND target = ? AND outcome = 'done' ORDER BY at DESC LIMIT 1), '{}')`, audit.Collect, email)
			return s, err
		},
		secret: leaves,
	}
}

func (s subject) isAccountOf(person authz.Actor) bool {
	return s.setting.member != nil && s.setting.member.ID == person.ID
}

var oneTimeLink = &secret{
	waits: staff.LinkWaits,
	issue: func(s *Service, tx *postgres.Tx, id int64) string {
		return s.messages.PublicURL + "/invite/" + staff.IssueLink(tx, id)
	},
}

func (r Rules) empower(role authz.Role) bool {
	return role == authz.Lead || role == authz.Admin || (role == authz.Agent && r.AgentCredits+r.AgentDays > 0)
}

// A lead who becomes an agent only loses rights, and that must not wait.
func empowers(s subject, p Params) bool {
	demotion := p.Role == authz.Agent && s.setting.member != nil && s.setting.member.Role == authz.Lead
	return s.setting.rules.empower(p.Role) && !demotion
}

func isEmpowered(s subject, _ Params) bool {
	return s.setting.member != nil && s.setting.rules.empower(s.setting.member.Role)
}

// roleField offers every role but the one that the member has.
func roleField(l i18n.Locale, s subject) Field {
	field := Field{Name: "role"}
	for _, role := range authz.Roles {
		if m := s.setting.member; m == nil || m.Role != role {
			field.Options = append(field.Options, Option{Value: string(role), Label: l.T("role_option." + string(role))})
		}
	}
	return field
}

func parseRole(in Input) (Params, error) {
	role, err := in.choice("role", "agent", "lead", "auditor", "admin")
	if in.text("role") == "" {
		err = fault.Field("role", "required")
	}
	return Params{Role: authz.Role(role)}, err
}

var invite = change(definition{
	name: "invite", setting: memberSetting(oneTimeLink),
	fields: func(l i18n.Locale, _ subject) []Field { return []Field{{Name: "email"}, roleField(l, subject{})} },
	parse: func(s subject, in Input) (Params, error) {
		p, err := parseRole(in)
		if s.setting.member != nil {
			return p, fault.Field("email", "staff_exists", s.target)
		}
		return p, cmp.Or(fault.Email("email", s.target), err)
	},
	objects: func(s subject, _ *Request) string { return when(s.setting.member != nil, "setting_changed") },
	effects: func(l i18n.Locale, s subject, p Params) []string {
		return []string{l.T("effect.invite", cmp.Or(s.target, l.T("effect.this_person")), l.T("role."+string(cmp.Or(p.Role, authz.Agent)))), l.T("effect.link")}
	},
}, empowers, func(_ context.Context, tx *postgres.Tx, s subject, r *Request) error {
	staff.Invite(tx, s.target, r.Params.Role, r.ID)
	return nil
})

// onMember is a change to another person's account. unfit names why it makes no sense for them, or is empty.
func onMember(def definition, risky func(subject, Params) bool, unfit func(standing) string, apply func(*postgres.Tx, *staff.Member, *Request)) *definition {
	def.setting = cmp.Or(def.setting, memberSetting(nil))
	def.blocked = func(s subject) string {
		switch {
		case s.setting.member == nil:
			return "no_member"
		case s.isAccountOf(s.by):
			return "own_account"
		}
		return unfit(s.setting)
	}
	more := def.fields
	def.fields = func(l i18n.Locale, s subject) []Field {
		fields := []Field{{Name: "email", Default: s.target, Hidden: true}}
		if more != nil {
			fields = append(fields, more(l, s)...)
		}
		return fields
	}
	if def.effects == nil {
		def.effects = func(l i18n.Locale, s subject, _ Params) []string {
			return []string{l.T("effect."+def.name, s.target, l.T("role."+string(s.setting.member.Role)))}
		}
	}
	return change(def, risky, func(_ context.Context, tx *postgres.Tx, s subject, r *Request) error {
		apply(tx, s.setting.member, r)
		return nil
	})
}

// when gives the reason if the condition holds.
func when(condition bool, reason string) string {
	if condition {
		return reason
	}
	return ""
}

func ifDisabled(s standing) string  { return when(s.member.Disabled, "member_disabled") }
func unremovable(s standing) string { return cmp.Or(ifDisabled(s), when(s.lastAdmin, "last_admin")) }

var changeRole = onMember(definition{
	name:   "change-role",
	fields: func(l i18n.Locale, s subject) []Field { return []Field{roleField(l, s)} },
	parse: func(s subject, in Input) (Params, error) {
		p, err := parseRole(in)
		if err == nil && p.Role == s.setting.member.Role {
			err = fault.Field("role", "unchanged")
		}
		return p, err
	},
	effects: func(l i18n.Locale, s subject, p Params) []string {
		m := s.setting.member
		effects := []string{l.T("effect.change-role", s.target, l.T("role."+string(m.Role)), l.T("role."+string(cmp.Or(p.Role, m.Role))))}
		if m.Status() == "invited" {
			effects = append(effects, l.T("effect.link_ends"))
		} else if link := s.setting.lastLink; link.By != "" && empowers(s, p) {
			// An admin could have used the link themselves, and only the person can say that they did not.
			effects = append(effects, l.T("effect.link_held", link.By, l.Moment(link.At), s.target))
		}
		return effects
	},
}, empowers, unremovable, func(tx *postgres.Tx, m *staff.Member, r *Request) { staff.SetRole(tx, m, r.Params.Role) })

var disableStaff = onMember(definition{name: audit.DisableStaff}, never, unremovable,
	func(tx *postgres.Tx, m *staff.Member, _ *Request) { staff.Disable(tx, m) })

var enableStaff = onMember(definition{name: "enable-staff"}, isEmpowered, func(s standing) string { return when(!s.member.Disabled, "member_enabled") },
	func(tx *postgres.Tx, m *staff.Member, _ *Request) { staff.Enable(tx, m) })

var resetFactor = onMember(definition{name: audit.ResetFactor}, isEmpowered,
	func(s standing) string { return cmp.Or(ifDisabled(s), when(!s.member.HasFactor, "no_factor")) },
	func(tx *postgres.Tx, m *staff.Member, _ *Request) { staff.ResetFactor(tx, m) })

var resetPassword = onMember(definition{
	name: audit.ResetPassword, setting: memberSetting(oneTimeLink),
	effects: func(l i18n.Locale, s subject, _ Params) []string {
		if s.setting.member.Status() == "invited" {
			return []string{l.T("effect.new_link", s.target), l.T("effect.link")}
		}
		return []string{l.T("effect.reset-password", s.target, l.T("role."+string(s.setting.member.Role)))}
	},
}, isEmpowered, unremovable,
	func(tx *postgres.Tx, m *staff.Member, r *Request) { staff.ResetPassword(tx, m, r.ID) })
