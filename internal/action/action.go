// Package action is the one path of every staff action: preview, request, approve, run, record.
// An action is a definition in a file of its own, and its words.
package action

import (
	"context"
	"slices"

	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/fulfillment"
	"paydesk/internal/i18n"
	"paydesk/internal/ledger"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/transition"
)

// definitions are in the order of the buttons.
var definitions = []*definition{requery, retryFulfillment, compensate, closeOrder}

type definition struct {
	name string
	// ask is needed to use the action at all. With alone, it runs at once; without, a lead must approve.
	ask, alone  authz.Permission
	needsReason bool
	// blocked names why the action makes no sense for the order, or is empty.
	blocked func(*order.Order) string
	// fields lists the inputs besides the reason and the ticket, and parse reads them.
	fields func(subject) []Field
	parse  func(subject, Input) (Params, error)
	// effects says in sentences what would happen. Params are zero until the form is filled in.
	effects func(i18n.Locale, subject, Params) []string
	// restsOn picks the facts that must still hold when the request runs.
	restsOn func(subject) Facts
	// run may call other servers, with no transaction open. What it returns is committed with the
	// request's result. An Unavailable fault from either has the request tried again later.
	run func(context.Context, *Service, *order.Order, *Request) (commit, error)
}

type commit func(*postgres.Tx, order.Chain) (result, error)

// result names the message that tells how a request ended.
type result struct {
	key    string
	failed bool
}

// subject is what an action is judged on.
type subject struct {
	*order.Order
	account ledger.Account
	// compensated is the credits already granted on this order.
	compensated int64
}

// Params are a request's frozen inputs.
type Params struct {
	Credits int64 `json:"credits,omitempty"`
	// InPlace cancels what the order still owes.
	InPlace bool `json:"in_place,omitempty"`
}

// Field is an input of a form. It is a choice if it has options, of which the first is the default.
type Field struct {
	Name    string
	Options []string
}

// Input is a form as it was typed.
type Input struct {
	Reason, Ticket string
	// FormKey tells a second click from a second request.
	FormKey string
	Value   func(field string) string
}

// Service runs staff actions.
type Service struct {
	db          *postgres.DB
	transitions *transition.Service
	deliveries  *fulfillment.Service
}

// New makes the service.
func New(db *postgres.DB, transitions *transition.Service, deliveries *fulfillment.Service) *Service {
	return &Service{db: db, transitions: transitions, deliveries: deliveries}
}

// Names lists every action.
func Names() (names []string) {
	for _, def := range definitions {
		names = append(names, def.name)
	}
	return names
}

func find(name string) (*definition, error) {
	i := slices.IndexFunc(definitions, func(def *definition) bool { return def.name == name })
	if i < 0 {
		return nil, fault.New(fault.NotFound, "no_page")
	}
	return definitions[i], nil
}

// Offer is an action that a person's role allows.
type Offer struct {
	Name          string
	NeedsApproval bool
	NeedsReason   bool
	// Blocked names why it cannot be used on this order now, or is empty.
	Blocked string
}

// Offers lists the actions that by may use.
func Offers(by authz.Actor, o *order.Order) (offers []Offer) {
	for _, def := range definitions {
		if by.Can(def.ask) {
			offers = append(offers, def.offer(by, o))
		}
	}
	return offers
}

func (def *definition) offer(by authz.Actor, o *order.Order) Offer {
	offer := Offer{Name: def.name, NeedsApproval: !by.Can(def.alone), NeedsReason: def.needsReason}
	if def.blocked != nil {
		offer.Blocked = def.blocked(o)
	}
	return offer
}

func readSubject(ctx context.Context, db postgres.Reader, o *order.Order) (s subject, err error) {
	s.Order = o
	if s.account, err = ledger.Balance(ctx, db, o.UserID); err == nil {
		s.compensated, err = ledger.CompensatedFor(ctx, db, o.ID)
	}
	return s, err
}
