package action

import (
	"cmp"
	"context"
	"fmt"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
)

// Rule is why a request did or did not need approval. It is frozen with the request.
type Rule struct {
	Name     string `json:"name"`
	Approval bool   `json:"approval,omitempty"`
	// Version is that of the Rules which it came from; 0 if no admin can change it.
	Version int `json:"version,omitempty"`
	// Used is how much of the allowance Limit had gone before this request, in credits or days.
	Unit  string `json:"unit,omitempty"`
	Used  int64  `json:"used,omitempty"`
	Limit int64  `json:"limit,omitempty"`
}

// In is the rule as a sentence.
func (r Rule) In(l *i18n.Language) string {
	text := l.T("rule." + r.Name)
	if r.Limit > 0 {
		text += l.T("meta.space") + l.T("rule.used_"+r.Unit, r.Used, r.Limit)
	}
	if r.Version > 0 {
		text += l.T("meta.space") + l.T("rule.version", r.Version)
	}
	return text
}

type ruleFunc func(context.Context, postgres.Reader, subject, Params) (Rule, error)

func atOnce(context.Context, postgres.Reader, subject, Params) (Rule, error) {
	return Rule{Name: "moves_no_value"}, nil
}

func always(context.Context, postgres.Reader, subject, Params) (Rule, error) {
	return Rule{Name: "always", Approval: true}, nil
}

// Rules are what admins let people do without approval. The allowances are for one person in any 24 hours.
type Rules struct {
	Version      int   `json:"version"`
	AgentCredits int64 `json:"agent_credits"`
	AgentDays    int64 `json:"agent_days"`
	LeadCredits  int64 `json:"lead_credits"`
	LeadDays     int64 `json:"lead_days"`
	AgentsClose  bool  `json:"agents_close"`
}

func (r *Rules) allowance(role authz.Role, unit string) *int64 {
	byName := map[string]*int64{"agent_credits": &r.AgentCredits, "agent_days": &r.AgentDays, "lead_credits": &r.LeadCredits, "lead_days": &r.LeadDays}
	return cmp.Or(byName[string(role)+"_"+unit], new(int64))
}

// Lines says each rule in a sentence.
func (r Rules) Lines(l *i18n.Language) []string {
	return []string{
		l.T("rules.allowance", l.T("role.agent"), r.AgentCredits, r.AgentDays), l.T("rules.allowance", l.T("role.lead"), r.LeadCredits, r.LeadDays),
		l.T(fmt.Sprint("rules.agents_close_", r.AgentsClose)),
	}
}

func currentRules(ctx context.Context, db postgres.Reader) (r Rules, err error) {
	if err := db.Read(ctx, &r, "SELECT to_json(r) FROM rules r ORDER BY version DESC LIMIT 1"); err != nil {
		return r, fmt.Errorf("read the rules: %w", err)
	}
	return r, nil
}

// Rules gives an admin the rules in force.
func (s *Service) Rules(ctx context.Context, by authz.Actor) (Rules, error) {
	if err := audit.Require(ctx, s.db, by, authz.Administer, audit.Entry{Action: audit.ViewAdmin}); err != nil {
		return Rules{}, err
	}
	return currentRules(ctx, s.db)
}
