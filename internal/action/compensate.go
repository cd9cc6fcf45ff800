package action

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/fulfillment"
	"paydesk/internal/i18n"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/orderdb"
	"paydesk/internal/postgres"
	"paydesk/internal/usage"
)

const (
	maxCredits = 1_000_000_000
	maxDays    = 3650
)

// reasonCodes are stored in the ledger, so they never change.
var reasonCodes = []string{"goodwill", "late_delivery", "not_delivered", "outage", "poor_result", "billing_error"}

var compensate = &definition{
	name: "compensate", ask: authz.Request, rule: allowanceRule, needsReason: true,
	fields: func(l i18n.Locale, s subject) []Field {
		code := choice(l, "code", reasonCodes...)
		code.Menu = true
		fields := []Field{{Name: "credits", Optional: true}, {Name: "days", Optional: true}, code, {Name: "usage", Optional: true}}
		if len(s.Owed()) > 0 {
			fields = append(fields, choice(l, "purpose", "extra", "in_place"))
		}
		return fields
	},
	parse: func(s subject, in Input) (p Params, err error) {
		code, codeErr := in.choice("code", reasonCodes...)
		purpose, purposeErr := in.choice("purpose", "extra", "in_place")
		credits, creditsErr := in.number("credits", 1, maxCredits)
		days, daysErr := in.number("days", 1, maxDays)
		p = Params{Credits: credits, Days: int(days), Code: code, InPlace: purpose == "in_place", Usage: postgres.Excerpt(in.text("usage"), 1000)}
		switch err := cmp.Or(creditsErr, daysErr, codeErr, purposeErr); {
		case err != nil:
			return p, err
		case (credits == 0) == (days == 0):
			return Params{InPlace: p.InPlace, Usage: p.Usage}, fault.Field("credits", "credits_or_days")
		case p.InPlace && len(s.Owed()) == 0:
			return p, fault.New(fault.Conflict, "result.nothing_owed")
		}
		return p, nil
	},
	verify: func(ctx context.Context, db postgres.Reader, s subject, p Params) error {
		if p.Usage == "" {
			return nil
		}
		call, err := usage.Read(ctx, db, p.Usage)
		if fault.Is(err, fault.NotFound) || (err == nil && call.UserID != s.UserID) {
			return fault.Field("usage", "not_their_usage")
		}
		return err
	},
	effects: func(l i18n.Locale, s subject, p Params) (effects []string) {
		switch balance := s.standing.Credits; {
		case p.Credits > 0:
			effects = append(effects, l.T("effect.grant", p.Credits, s.UserID, balance, balance+p.Credits))
		case p.Days > 0:
			from := s.standing.MemberUntil
			if from.Before(s.now) {
				from = s.now
			}
			effects = append(effects, l.T("effect.grant_days", p.Days, s.UserID, l.Moment(from.AddDate(0, 0, p.Days))))
		default:
			effects = append(effects, l.T("effect.balance", balance, s.UserID))
		}
		if s.Received().Minor == 0 {
			effects = append(effects, l.T("effect.unpaid"))
		}
		for _, kind := range s.Owed() {
			effects = append(effects, owedEffect(l, s, kind, p.InPlace))
		}
		return effects
	},
	restsOn: func(s subject) Facts {
		facts := s.moneyFacts()
		facts.Granted = s.standing.GrantedCredits + int64(s.standing.GrantedDays)
		return facts
	},
	run: func(_ context.Context, _ *Service, _ subject, r *Request) (commit, error) {
		return func(tx *postgres.Tx, chain order.Chain) (result, error) {
			o, p := chain.Order, r.Params
			if p.InPlace {
				if err := fulfillment.Idle(o, tx.Now); err != nil {
					return result{}, err
				}
				fulfillment.Cancel(tx, o, r.Requester)
			}
			ledger.Book(tx, ledger.Entry{
				Key: fmt.Sprintf("request_%d", r.ID), UserID: o.UserID, OrderID: o.ID, Kind: ledger.Compensation, Code: p.Code, Credits: p.Credits, Days: p.Days,
			})
			orderdb.Append(tx, o.ID, order.Event{
				Kind: order.Compensated, Source: order.FromSystem, Detail: order.Detail{Credits: p.Credits, Days: p.Days, RequestID: r.ID},
			})
			return result{key: "granted"}, nil
		}, nil
	},
}

// allowanceWindow rolls, so that midnight does not double an allowance.
const allowanceWindow = 24 * time.Hour

// allowanceRule lets a grant run at once if it fits in what is left of its maker's allowance. One in place of
// a delivery ends a buyer's claim, so it never does.
func allowanceRule(ctx context.Context, db postgres.Reader, s subject, p Params) (Rule, error) {
	if p.InPlace {
		return always(ctx, db, s, p)
	}
	if tx, ok := db.(*postgres.Tx); ok {
		tx.Lock("allowance of " + s.by.Email) // So that grants sent together are summed.
	}
	rules, err := currentRules(ctx, db)
	if err != nil {
		return Rule{}, err
	}
	rule, wanted := Rule{Version: rules.Version, Unit: "credits"}, p.Credits
	if p.Days > 0 {
		rule.Unit, wanted = "days", int64(p.Days)
	}
	if rule.Limit = *rules.allowance(s.by.Role, rule.Unit); rule.Limit == 0 {
		return Rule{Name: "no_allowance", Version: rules.Version, Approval: true}, nil
	}
	err = db.Read(ctx, &rule.Used, `SELECT to_json(coalesce(sum((params->>?)::bigint), 0)) FROM requests
		WHERE action = 'compensate' AND NOT needs_approval AND requester_id = ? AND created_at > ? AND state IN ('approved', 'done')`,
		rule.Unit, s.by.ID, s.now.Add(-allowanceWindow))
	if rule.Name, rule.Approval = "within_allowance", rule.Used+max(1, wanted) > rule.Limit; rule.Approval {
		rule.Name = "over_allowance"
	}
	return rule, err
}
