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

// List gives a page of a tray, newest first.
func (s *Service) List(ctx context.Context, by authz.Actor, tray Tray, before postgres.Cursor) (postgres.Page[*Request], error) {
	if err := audit.Require(ctx, s.db, by, authz.ReadOrders, audit.Entry{Action: audit.ViewRequests}); err != nil {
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
	err := s.db.Read(ctx, &requests, "SELECT coalesce(json_agg(x), '[]') FROM ("+selectRequests+" WHERE ? AND r.id < ? ORDER BY r.id DESC LIMIT ?) x",
		selection, before.ID, postgres.PageSize+1)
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
	// MayDecide and MayWithdraw are for the reader.
	MayDecide, MayWithdraw bool
}

// Get reads one request.
func (s *Service) Get(ctx context.Context, by authz.Actor, id int64) (*Request, error) {
	if err := audit.Require(ctx, s.db, by, authz.ReadOrders, audit.Entry{Action: audit.ViewRequests, RequestID: id}); err != nil {
		return nil, err
	}
	return readRequest(ctx, s.db, id)
}

// Review reads a request, and for a pending one what it would do now.
func (s *Service) Review(ctx context.Context, by authz.Actor, l i18n.Locale, id int64) (review Review, err error) {
	if review.Request, err = s.Get(ctx, by, id); err != nil || review.State != Pending {
		return review, err
	}
	about, err := s.readSubject(ctx, review.OrderID, review.CaseID)
	if err == nil {
		review.Precedents, err = s.precedents(ctx, about.Order, id)
	}
	if err != nil {
		return review, err
	}
	def, err := find(review.Action)
	if err != nil {
		return review, err
	}
	if review.Objection = def.objection(about, review.Request); review.Objection == "" {
		review.Effects = def.effects(l, about, review.Params)
	}
	review.MayWithdraw = by.ID == review.RequesterID && by.Can(authz.Request)
	review.MayDecide = by.ID != review.RequesterID && by.Can(authz.Approve)
	return review, nil
}
