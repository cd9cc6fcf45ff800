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
	"paydesk/internal/money"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/subscription"
	"paydesk/internal/transition"
)

// definitions are in the order of the buttons.
var definitions = []*definition{
	requery, retryFulfillment, settle, reissue, refund, compensate, adjust, closeOrder, attach, dismiss, requerySubscription, cancelSubscription,
	invite, changeRole, disableStaff, enableStaff, resetFactor, resetPassword, createKey, revokeKey, putProduct, setRules, eraseBuyer, bulkRun,
}

type definition struct {
	name string
	// ask is needed to use the action at all, and rule says whether a lead must then approve.
	ask         authz.Permission
	rule        ruleFunc
	needsReason bool
	// onCase is set if the action starts from a case. With namesOrder, its field order_no picks the order.
	onCase, namesOrder bool
	onSubscription     bool
	// setting is set if the action is an admin's change or a bulk run, which have no order or case.
	setting *setting
	// blocked names why the action makes no sense for the subject, or is empty.
	blocked func(subject) string
	// fields lists the inputs besides the reason and the ticket, and parse reads them.
	fields func(i18n.Locale, subject) []Field
	parse  func(subject, Input) (Params, error)
	// verify checks params against records that are no part of the subject.
	verify func(context.Context, postgres.Reader, subject, Params) error
	// effects says in sentences what would happen. Params are partly zero until the form is filled in.
	effects func(i18n.Locale, subject, Params) []string
	// restsOn picks the facts that must still hold when the request runs, and objects names any other reason
	// why it no longer can. Without objects, that is blocked.
	restsOn func(subject) Facts
	objects func(subject, *Request) string
	// run may call other servers, with no transaction open. What it returns is committed with the
	// request's result. An Unavailable fault from either has the request tried again later.
	run func(context.Context, *Service, subject, *Request) (commit, error)
}

type commit func(*postgres.Tx, order.Chain) (result, error)

// result names the message that tells how a request ended.
type result struct {
	key    string
	failed bool
}

// ends is a commit that only records a result.
func ends(key string, failed bool) commit {
	return func(*postgres.Tx, order.Chain) (result, error) { return result{key: key, failed: failed}, nil }
}

// Params are a request's frozen inputs.
type Params struct {
	// Credits and Days are granted, for the reason that Code names. InPlace cancels what the order still owes.
	Credits int64  `json:"credits,omitempty"`
	Days    int    `json:"days,omitempty"`
	Code    string `json:"code,omitempty"`
	InPlace bool   `json:"in_place,omitempty"`
	// Usage is the request ID of the model call that it makes up for.
	Usage string `json:"usage,omitempty"`

	// Money is refunded from a payment, or is what a settled or ended case stood for.
	PaymentNo string       `json:"payment_no,omitempty"`
	Money     money.Amount `json:"money,omitzero"`
	// TakeCredits and TakeDays are taken from the user. Keep says that they were meant to keep it all.
	TakeCredits int64 `json:"take_credits,omitempty"`
	TakeDays    int   `json:"take_days,omitempty"`
	Keep        bool  `json:"keep,omitempty"`

	// Outcome is how a review is settled, or when a subscription is to end.
	Outcome string `json:"outcome,omitempty"`

	// Bulk is the action that a bulk run takes on so many Orders. Credits are then its total.
	Bulk   string `json:"bulk,omitempty"`
	Orders int    `json:"orders,omitempty"`

	// What an admin's change is to set.
	Role    authz.Role    `json:"role,omitempty"`
	Product order.Product `json:"product,omitzero"`
	Rules   Rules         `json:"rules,omitzero"`
}

// Field is an input of a form. It is a choice if it has options, of which the first is the default.
type Field struct {
	Name    string
	Options []Option
	// Default fills a text field at first. Menu shows many options in little room.
	Default string
	// Hidden carries the target that the form was opened for.
	Optional, Menu, Hidden bool
}

// Option is one value of a choice.
type Option struct{ Value, Label string }

func choice(l i18n.Locale, name string, values ...string) Field {
	field := Field{Name: name}
	for _, value := range values {
		field.Options = append(field.Options, Option{Value: value, Label: l.T(name + "_option." + value)})
	}
	return field
}

// Service runs staff actions.
type Service struct {
	db            *postgres.DB
	transitions   *transition.Service
	deliveries    *fulfillment.Service
	subscriptions *subscription.Service
	messages      *notify.Service
}

// New makes the service.
func New(db *postgres.DB, transitions *transition.Service, deliveries *fulfillment.Service, subscriptions *subscription.Service, messages *notify.Service) *Service {
	return &Service{db: db, transitions: transitions, deliveries: deliveries, subscriptions: subscriptions, messages: messages}
}

// Names lists every action, those on orders first.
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
	Name        string
	NeedsReason bool
	// Blocked names why it cannot be used now, or is empty.
	Blocked string
}

// Offers lists the actions that by may use on an order.
func Offers(by authz.Actor, o *order.Order, standing ledger.Standing) []Offer {
	return offers(by, subject{Order: o, standing: standing})
}

// CaseOffers lists the actions that by may use on a case itself.
func CaseOffers(by authz.Actor, c *order.Case) []Offer { return offers(by, subject{inCase: c}) }

// SubscriptionOffers lists the actions that by may use on a subscription.
func SubscriptionOffers(by authz.Actor, sub *subscription.Subscription) []Offer {
	return offers(by, subject{subscription: sub})
}

func offers(by authz.Actor, s subject) (offers []Offer) {
	for _, def := range definitions {
		if by.Can(def.ask) && def.setting == nil && def.onCase == (s.inCase != nil) && def.onSubscription == (s.subscription != nil) {
			offers = append(offers, def.offer(s))
		}
	}
	return offers
}

func (def *definition) offer(s subject) Offer {
	offer := Offer{Name: def.name, NeedsReason: def.needsReason}
	if def.blocked != nil {
		offer.Blocked = def.blocked(s)
	}
	return offer
}
