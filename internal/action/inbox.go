package action

import (
	"context"
	"fmt"
	"math"

	"github.com/uptrace/bun"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/postgres"
)

// Tray is a selection of requests.
type Tray string

// The trays.
const (
	Waiting Tray = "waiting"
	Mine    Tray = "mine"
	All     Tray = "all"
)

// reads is the permission to read admins' changes, or else the requests about orders.
func reads(changes bool) authz.Permission {
	if changes {
		return authz.ReadChanges
	}
	return authz.ReadOrders
}

// List gives a page of a tray, newest first.
func (s *Service) List(ctx context.Context, by authz.Actor, tray Tray, before postgres.Cursor) (postgres.Page[*Request], error) {
	readable := bun.Safe("true")
	switch {
	case !by.Can(authz.ReadChanges):
		readable = "r.target = ''"
	case !by.Can(authz.ReadOrders):
		readable = "r.target <> ''"
	}
	if err := audit.Require(ctx, s.db, by, reads(by.Can(authz.ReadChanges)), audit.Entry{Action: audit.ViewRequests}); err != nil {
		return postgres.Page[*Request]{}, err
	}
	selection := bun.SafeQuery("true")
	switch tray {
	case Waiting:
		selection = bun.SafeQuery("r.state = 'pending'")
	case Mine:
		selection = bun.SafeQuery("r.requester_id = ?", by.ID)
	case All:
	}
	if before.ID == 0 {
		before.ID = math.MaxInt64
	}
	var requests []*Request
	err := s.db.Read(ctx, &requests, "SELECT coalesce(json_agg(x), '[]') FROM ("+selectRequests+" WHERE ? AND ? AND r.run_id IS NULL AND r.id < ? ORDER BY r.id DESC LIMIT ?) x",
		readable, selection, before.ID, postgres.PageSize+1)
	if err != nil {
		return postgres.Page[*Request]{}, fmt.Errorf("list requests: %w", err)
	}
	return postgres.NewPage(requests, func(r *Request) postgres.Cursor { return postgres.Cursor{At: r.CreatedAt, ID: r.ID} }), nil
}

// Review is a request as its approver needs to see it.
type Review struct {
	*Request
	Precedents Precedents
	// Effects say what approving would do now, and Objection why it would be void. Both are only for a pending request.
	Effects   []string
	Objection string
	// These are for the reader.
	MayDecide, MayWithdraw, MayCollect, AboutThem bool
}

// Get reads one request.
func (s *Service) Get(ctx context.Context, by authz.Actor, id int64) (*Request, error) {
	r, readErr := readRequest(ctx, s.db, id)
	changes := by.Can(authz.ReadChanges)
	if readErr == nil {
		changes = r.Target != ""
	}
	if err := audit.Require(ctx, s.db, by, reads(changes), audit.Entry{Action: audit.ViewRequests, RequestID: id}); err != nil {
		return nil, err
	}
	return r, readErr
}

// Review reads a request, and for a pending one what it would do now.
func (s *Service) Review(ctx context.Context, by authz.Actor, l i18n.Locale, id int64) (review Review, err error) {
	if review.Request, err = s.Get(ctx, by, id); err != nil {
		return review, err
	}
	of, err := review.ref()
	if err != nil {
		return review, err
	}
	if review.State != Pending && of.def != compensate {
		review.MayCollect, err = s.mayCollect(ctx, s.db, by, review.Request, of.def)
		return review, err
	}
	about, err := s.readSubject(ctx, of)
	if err == nil {
		review.Precedents, err = s.precedents(ctx, about, review.Params, id)
	}
	if err != nil || review.State != Pending {
		return review, err
	}
	if review.Objection = of.def.objection(about, review.Request); review.Objection == "" {
		review.Effects = of.def.effects(l, about, review.Params)
	}
	review.MayWithdraw = by.ID == review.RequesterID && by.Can(of.def.ask)
	review.AboutThem = about.isAccountOf(by)
	review.MayDecide = by.ID != review.RequesterID && !review.AboutThem && by.Can(authz.Approve)
	return review, nil
}
