package action

import (
	"cmp"
	"context"
	"time"

	"paydesk/internal/apikey"
	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/staff"
)

// An admin's change takes the same path as any other action. Its subject is a setting, named by a target.

type setting struct {
	// target reads from the form what is to be changed.
	target func(Input) string
	// read loads that as it stands.
	read func(context.Context, postgres.Reader, string) (standing, error)
	// secret is set if the change leaves one for its maker to collect.
	secret *secret
}

// standing is a setting as it stands. Only the part that its action needs is filled in.
type standing struct {
	// state is for the audit log, and revision changes with anything that an approver would want to know.
	state    string
	revision int

	member    *staff.Member
	lastAdmin bool
	// lastLink is who last collected a link into the member's account.
	lastLink struct {
		By string    `json:"by"`
		At time.Time `json:"at"`
	}
	key     apikey.Key
	product order.Product
	rules   Rules
	run     Run
}

// secret is made only when it is collected, so that it is never stored and only one person ever sees it.
type secret struct {
	waits func(context.Context, postgres.Reader, int64) (bool, error)
	issue func(*Service, *postgres.Tx, int64) string
}

// collectWithin is how long a secret waits for its maker.
const collectWithin = 7 * 24 * time.Hour

func field(name string) func(Input) string {
	return func(in Input) string { return postgres.Excerpt(in.text(name), 600) }
}

// change completes the definition of an admin's change. risky says whether it could move value, and apply makes it.
func change(def definition, risky func(subject, Params) bool, apply func(context.Context, *postgres.Tx, subject, *Request) error) *definition {
	def.ask, def.needsReason = authz.Administer, true
	def.rule = func(_ context.Context, _ postgres.Reader, s subject, p Params) (Rule, error) {
		if risky(s, p) {
			return Rule{Name: "could_move_value", Approval: true}, nil
		}
		return Rule{Name: "moves_no_value"}, nil
	}
	def.restsOn = func(s subject) Facts { return Facts{Revision: s.setting.revision} }
	def.run = func(ctx context.Context, _ *Service, about subject, r *Request) (commit, error) {
		return func(tx *postgres.Tx, _ order.Chain) (result, error) {
			return result{key: "changed"}, apply(ctx, tx, about, r)
		}, nil
	}
	return &def
}

func never(subject, Params) bool { return false }

func (s *Service) mayCollect(ctx context.Context, db postgres.Reader, by authz.Actor, r *Request, def *definition) (bool, error) {
	if def.setting == nil || def.setting.secret == nil || r.RequesterID != by.ID || r.State != Done || s.db.Now().Sub(r.FinishedAt) > collectWithin {
		return false, nil
	}
	return def.setting.secret.waits(ctx, db, r.ID)
}

// Collect gives the maker of a change that is done its link or key, once.
func (s *Service) Collect(ctx context.Context, by authz.Actor, id int64) (secret string, err error) {
	entry := audit.Entry{Action: audit.Collect, RequestID: id}
	if err := audit.RequireFresh(ctx, s.db, by, authz.Administer, entry); err != nil {
		return "", err
	}
	r, err := readRequest(ctx, s.db, id)
	if err == nil {
		_, err = s.locked(ctx, r, func(st *step) error {
			if may, err := s.mayCollect(ctx, st.tx, by, st.request, st.def); !may || err != nil {
				return cmp.Or(err, error(fault.New(fault.Conflict, "collected")))
			}
			secret, entry.Target = st.def.setting.secret.issue(s, st.tx, id), r.Target
			audit.Record(st.tx, by, entry)
			return nil
		})
	}
	if fault.Is(err, fault.Conflict) {
		return "", audit.Refuse(ctx, s.db, by, entry, fault.From(err))
	}
	return secret, err
}
