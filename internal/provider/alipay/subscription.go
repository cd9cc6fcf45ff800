package alipay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"paydesk/internal/fault"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/provider"
)

// The periods that Alipay allows unless a contract says otherwise.
const (
	shortestPeriod = 7
	longestPeriod  = 93
)

// AcceptPlan implements provider.Subscriber.
func (c *Client) AcceptPlan(p order.Product) error {
	if p.MembershipDays < shortestPeriod || p.MembershipDays > longestPeriod || p.Currency != currency || p.ServiceID != "" {
		return fault.Field("sku", "not_a_plan", p.SKU, currency, shortestPeriod, longestPeriod)
	}
	return nil
}

var errIncomplete = errors.New("the reply lacks a field")

// created is the result of any call that makes something.
type created struct {
	ProductID      string `json:"product_id"`
	PriceID        string `json:"price_id"`
	CustomerID     string `json:"customer_id"`
	SubscriptionID string `json:"subscription_id"`
	Link           string `json:"alipay_schema"`
	AppLink        string `json:"alipay_jump_schema"`
	LinkEnd        string `json:"schema_effective_end"`
}

func needed(id string, err error) (string, error) {
	if err == nil && id == "" {
		err = errIncomplete
	}
	return provider.Clean(id), err
}

// CreatePlan implements provider.Subscriber. The period is in days, so that it is the membership that it buys.
func (c *Client) CreatePlan(ctx context.Context, p order.Product) (string, error) {
	type recurring struct {
		Interval string `json:"interval"`
		Count    int    `json:"interval_count"`
	}
	var made created
	err := c.ask(ctx, "alipay.trade.product.create", struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}{p.Name, p.SKU}, &made)
	if _, err := needed(made.ProductID, err); err != nil {
		return "", err
	}
	err = c.ask(ctx, "alipay.trade.price.create", struct {
		ProductID string    `json:"product_id"`
		Amount    int64     `json:"unit_amount"`
		Recurring recurring `json:"recurring"`
	}{made.ProductID, p.Minor, recurring{"DAY", p.MembershipDays}}, &made)
	return needed(made.PriceID, err)
}

// CreateCustomer implements provider.Subscriber. Alipay insists on an address, so a user with none gets one that reaches nobody.
func (c *Client) CreateCustomer(ctx context.Context, userID, email string) (string, error) {
	var made created
	err := c.ask(ctx, "alipay.trade.customer.create", struct {
		Name  string `json:"name"`
		Email string `json:"email"`
	}{userID, cmp.Or(email, fmt.Sprintf("%.8x@example.com", sha256.Sum256([]byte(userID))))}, &made)
	return needed(made.CustomerID, err)
}

// label is our metadata, by which a subscription is found if the reply to its creation is lost.
type label struct {
	No string `json:"subscription_no"`
}

// Subscribe implements provider.Subscriber.
func (c *Client) Subscribe(ctx context.Context, a provider.Agreement) (provider.Signup, error) {
	type item struct {
		PriceID string `json:"price_id"`
	}
	metadata, _ := json.Marshal(label{a.No})
	var made created
	err := c.ask(ctx, "alipay.trade.subscription.create", struct {
		CustomerID string `json:"customer_id"`
		Items      []item `json:"items"`
		Title      string `json:"subscribe_title"`
		Metadata   string `json:"metadata"`
		GraceDays  int    `json:"grace_period_days,omitempty"`
	}{a.Customer, []item{{a.Plan}}, a.Title, string(metadata), a.GraceDays}, &made)
	signup := provider.Signup{URL: postgres.Excerpt(cmp.Or(made.Link, made.AppLink), 8000), AppURL: postgres.Excerpt(made.AppLink, 8000), Until: readTime(made.LinkEnd)}
	if signup.Reference, err = needed(made.SubscriptionID, err); err == nil && signup.URL == "" {
		err = errIncomplete
	}
	return signup, err
}

// Look implements provider.Subscriber.
func (c *Client) Look(ctx context.Context, a provider.Agreement) (provider.Standing, error) {
	var found struct{ Subscriptions nested[[]subscription] }
	err := c.ask(ctx, "alipay.trade.subscription.query", struct {
		CustomerID     string `json:"customer_id"`
		SubscriptionID string `json:"subscription_id,omitempty"`
	}{a.Customer, a.Reference}, &found)
	if refusal, _ := errors.AsType[provider.Refusal](err); refusal.Code == "SUBSCRIPTION_NOT_EXIST" {
		err = nil
	}
	for _, s := range found.Subscriptions.value {
		switch standing := s.standing(); {
		case standing.Reference != a.Reference && (a.Reference != "" || standing.No != a.No):
		case standing.State == "":
			return provider.Standing{}, fmt.Errorf("the status %s is not one that we know", provider.Clean(s.Status))
		default:
			return standing, nil
		}
	}
	return provider.Standing{}, err
}

// Cancel implements provider.Subscriber.
func (c *Client) Cancel(ctx context.Context, a provider.Agreement, atPeriodEnd bool) error {
	content := struct {
		SubscriptionID string `json:"subscription_id"`
		Type           string `json:"modify_type"`
		AtPeriodEnd    bool   `json:"cancel_at_period_end"`
		Refund         *int64 `json:"refund_amount,omitempty"`
	}{SubscriptionID: a.Reference, Type: "CANCEL", AtPeriodEnd: atPeriodEnd}
	if !atPeriodEnd {
		content.Refund = new(int64) // Left out, it would mean all the unused time.
	}
	return c.ask(ctx, "alipay.trade.subscription.modify", content, new(created))
}

// nested is a value that Alipay sends as it is in some places, and as JSON text in others.
type nested[T any] struct{ value T }

func (n *nested[T]) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		data = []byte(cmp.Or(text, "null"))
	}
	return json.Unmarshal(data, &n.value)
}

type planItem struct {
	Quantity nested[int64] `json:"quantity"`
	Price    struct {
		ID     string        `json:"id"`
		Amount nested[int64] `json:"unit_amount"`
	} `json:"price"`
}

func (i planItem) total() int64 { return i.Price.Amount.value * max(1, i.Quantity.value) }

type subscription struct {
	ID           string          `json:"subscription_id"`
	Status       string          `json:"subscription_status"`
	PeriodStart  string          `json:"current_period_start"`
	PeriodEnd    string          `json:"current_period_end"`
	GraceEnd     string          `json:"grace_period_end"`
	Ending       nested[bool]    `json:"cancel_at_period_end"`
	Metadata     json.RawMessage `json:"metadata"`
	Items        []planItem      `json:"items"`
	PendingItems []planItem      `json:"pending_items"`
}

var subscriptionStates = map[string]provider.SubscriptionState{
	"INCOMPLETE": provider.Pending, "INCOMPLETE_EXPIRED": provider.Expired, "TRIALING": provider.Trialing,
	"ACTIVE": provider.Active, "PAST_DUE": provider.PastDue, "CANCELED": provider.Cancelled,
}

func (s subscription) standing() provider.Standing {
	var ours nested[label]
	_ = json.Unmarshal(s.Metadata, &ours) // Another system's metadata may be anything.
	standing := provider.Standing{
		No: provider.Clean(ours.value.No), Reference: provider.Clean(s.ID), State: subscriptionStates[s.Status], Ending: s.Ending.value,
		PeriodStart: readTime(s.PeriodStart), PeriodEnd: readTime(s.PeriodEnd), GraceEnd: readTime(s.GraceEnd),
	}
	for _, item := range s.Items {
		standing.Plan, standing.Price = provider.Clean(item.Price.ID), item.total()
	}
	for _, item := range s.PendingItems {
		standing.NextPrice = item.total()
	}
	return standing
}
