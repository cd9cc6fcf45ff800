// Package swedbank takes Swish payments through Swedbank Pay: straight to the buyer's phone on its version 1 API,
// or on the hosted page of Online Payments 3.1.
package swedbank

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/outbound"
	"paydesk/internal/provider"
)

// Name is the provider's.
const Name = "swedbank"

const (
	production = "https://api.payex.com"
	currency   = "SEK"
	// The methods.
	direct = "swish"
	hosted = "page"
)

// Client is one payee at Swedbank Pay.
type Client struct {
	token, payeeID, url string
	http                *http.Client
}

var _ provider.Starter = (*Client)(nil)

// Origin needs Swedbank Pay's own id of a payment, since nothing can be looked up by ours.
var Origin = provider.Origin{
	Provider: Name, Currency: currency, Names: []string{Name, "swedbankpay", "swish", "payex"},
	Adopt: func(number string) (method, tradeNo, reference string, reachable bool) {
		match := paymentID.FindStringSubmatch(number)
		switch {
		case match == nil:
			return direct, number, "", false
		case match[1] == "paymentorders":
			return hosted, "", number, true
		}
		return direct, "", number, true
	},
}

var paymentID = regexp.MustCompile(`^/psp/(paymentorders|swish/payments)/[\w-]+$`)

// New checks the settings.
func New(c config.Swedbank) (*Client, error) {
	if err := config.Require("Swedbank Pay", "CONSOLE_SWEDBANK_", map[string]string{"TOKEN": c.Token, "PAYEE_ID": c.PayeeID}); err != nil {
		return nil, err
	}
	base := strings.TrimRight(cmp.Or(c.URL, production), "/")
	if u, ok := config.WebURL(base); !ok || u.RawQuery != "" || (u.Scheme == "http" && !config.Loopback(u.Hostname())) {
		return nil, errors.New("CONSOLE_SWEDBANK_URL must be an https URL with no query, or an http one on loopback")
	}
	return &Client{token: strings.TrimSpace(c.Token), payeeID: c.PayeeID, url: base, http: outbound.NewClient(provider.Timeout)}, nil
}

// Name implements provider.Provider.
func (*Client) Name() string { return Name }

// Account implements provider.Provider.
func (c *Client) Account() string { return c.payeeID }

// Offers implements provider.Provider.
func (*Client) Offers() []provider.Offer {
	return []provider.Offer{
		{Method: order.Method{Provider: Name, Name: direct}, ReadPhone: readPhone},
		{Method: order.Method{Provider: Name, Name: hosted}},
	}
}

var (
	international = regexp.MustCompile(`^(?:\+|00)([1-9]\d{7,14})$`)
	swedishMobile = regexp.MustCompile(`^(?:(?:\+|00)?46)?0?(7\d{8})$`)
)

// readPhone takes a Swedish mobile number as people write it, or any number with its country code.
func readPhone(typed string) (string, error) {
	bare := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Dash, unicode.Cf) || strings.ContainsRune("().", r) {
			return -1
		}
		return r
	}, norm.NFKC.String(typed))
	if match := swedishMobile.FindStringSubmatch(bare); match != nil {
		return "+46" + match[1], nil
	}
	if match := international.FindStringSubmatch(bare); match != nil {
		return "+" + match[1], nil
	}
	return "", fault.Field("phone", "phone")
}

// Accept implements provider.Provider.
func (*Client) Accept(amount money.Amount) error {
	if amount.Currency != currency {
		return fault.Field("provider", "currency_not_accepted", Name, amount.String(), currency)
	}
	return nil
}

// Deadline implements provider.Provider. Neither API takes one, so a payment ends only by being aborted.
func (*Client) Deadline(_, orderExpiry time.Time) time.Time { return orderExpiry }

// PayURL implements provider.Provider.
func (*Client) PayURL(_ *order.Order, p *order.Payment, _ provider.Links) (string, error) {
	return p.PayURL, nil
}

// api is what differs between the two APIs.
type api interface {
	start(o *order.Order, links provider.Links) order.Evidence
	query() order.Evidence
	abort() error
	// reverse sends a refund. Without an error, its evidence may still say unknown.
	reverse(r *order.Refund) (order.Evidence, error)
	// reversals lists those that the provider knows, ours or not.
	reversals() ([]transaction, error)
}

// with runs work on the API of the payment's method, within one time limit for all its requests.
func (c *Client) with(ctx context.Context, p *order.Payment, work func(api, exchange) order.Evidence) order.Evidence {
	ctx, cancel := context.WithTimeout(ctx, provider.Timeout)
	defer cancel()
	x := exchange{Client: c, ctx: ctx, p: p, mediaType: "application/json"}
	if p.Name == hosted {
		x.mediaType += ";version=3.1"
		return work(paymentOrders{x}, x)
	}
	return work(swishPayments{x}, x)
}

// Start implements provider.Starter.
func (c *Client) Start(ctx context.Context, o *order.Order, p *order.Payment, links provider.Links) order.Evidence {
	return c.with(ctx, p, func(a api, _ exchange) order.Evidence { return a.start(o, links) })
}

// Query implements provider.Provider.
func (c *Client) Query(ctx context.Context, p *order.Payment) order.Evidence {
	return c.with(ctx, p, func(a api, x exchange) order.Evidence {
		if p.Reference == "" {
			// If a create got through, we never learnt its id or link, so nobody can pay it.
			return x.says(order.SaysUnsent, "")
		}
		return a.query()
	})
}

// Close implements provider.Provider.
func (c *Client) Close(ctx context.Context, p *order.Payment) order.Evidence {
	return c.with(ctx, p, func(a api, x exchange) order.Evidence {
		if p.Reference == "" {
			return x.says(order.SaysClosed, "")
		}
		return x.stop(a)
	})
}

// stop aborts a payment. The abort's own reply is not believed: a sale may have been on its way.
func (x exchange) stop(a api) order.Evidence {
	abortErr := a.abort()
	e := a.query()
	switch {
	case e.Signal == order.SaysClosed || e.Signal == order.SaysDeclined:
		e.Signal = order.SaysClosed
	case abortErr != nil:
		return x.unknown(abortErr)
	default:
		e.Signal, e.Problem = order.SaysUnknown, cmp.Or(e.Problem, "the payment is not over after the abort")
	}
	return e
}

// ReadNotice implements provider.Provider. A callback has no signature and no status, so it is only a hint.
func (*Client) ReadNotice(body []byte) (order.Evidence, error) {
	var named struct{ Payment, Transaction, PaymentOrder struct{ ID string } }
	_ = json.Unmarshal(body, &named) // The ids are only for the record.
	return order.Evidence{Signal: order.Hint, Provider: Name, Digest: digest(
		"id", cmp.Or(named.Payment.ID, named.PaymentOrder.ID), "transaction", named.Transaction.ID, "sha256", fmt.Sprintf("%x", sha256.Sum256(body)),
	)}, nil
}

// Answer implements provider.Provider. Only the status counts.
func (*Client) Answer(bool) string { return "" }
