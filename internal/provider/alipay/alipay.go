// Package alipay speaks Alipay's gateway.do protocol, version 1.0, with RSA2 signatures.
package alipay

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/outbound"
	"paydesk/internal/provider"
)

// Name is the provider's.
const Name = "alipay"

const (
	production = "https://openapi.alipay.com/gateway.do"
	currency   = "CNY"
	maxFen     = 100_000_000_00
)

// beijing is the zone of every time in the protocol, which never names it.
var beijing = time.FixedZone("GMT+8", 8*60*60)

// Client is one application at Alipay.
type Client struct {
	appID, sellerID, sellerName, gateway string
	keys
	http *http.Client
}

var (
	_ provider.Subscriber = (*Client)(nil)
	_ provider.Biller     = (*Client)(nil)
)

// Origin needs only our own number of a payment.
var Origin = provider.Origin{
	Provider: Name, Currency: currency, Names: []string{Name, "支付宝", "ali", "alipaypage", "alipaywap", "alipaypc", "花呗"},
	Adopt: func(number string) (method, tradeNo, reference string, reachable bool) {
		return "page", number, "", true
	},
}

// New checks the settings and loads the keys.
func New(c config.Alipay) (*Client, error) {
	required := map[string]string{
		"APP_ID": c.AppID, "SELLER_ID": c.SellerID, "PRIVATE_KEY_FILE": c.PrivateKeyFile, "PUBLIC_KEY_FILE": c.PublicKeyFile,
	}
	if c.AppCertFile != "" || c.RootCertFile != "" {
		required["APP_CERT_FILE"], required["ROOT_CERT_FILE"] = c.AppCertFile, c.RootCertFile
	}
	if err := config.Require("Alipay", "CONSOLE_ALIPAY_", required); err != nil {
		return nil, err
	}
	gateway := cmp.Or(c.Gateway, production)
	if u, ok := config.WebURL(gateway); !ok || u.RawQuery != "" {
		return nil, errors.New("CONSOLE_ALIPAY_GATEWAY must be an http or https URL with no query")
	}
	keys, err := loadKeys(c)
	if err != nil {
		return nil, err
	}
	return &Client{appID: c.AppID, sellerID: c.SellerID, sellerName: cmp.Or(c.SellerName, c.SellerID), gateway: gateway, keys: keys, http: outbound.NewClient(provider.Timeout)}, nil
}

// Name implements provider.Provider.
func (*Client) Name() string { return Name }

// Account implements provider.Provider.
func (c *Client) Account() string { return account(c.appID, c.sellerID) }

func account(appID, sellerID string) string { return provider.Clean(appID + "/" + sellerID) }

// Offers implements provider.Provider. Instalments are Huabei's terms.
func (*Client) Offers() (offers []provider.Offer) {
	for _, cashier := range []struct {
		name   string
		device provider.Device
	}{{"page", provider.Computer}, {"wap", provider.Phone}} {
		for _, term := range []int{0, 3, 6, 12} {
			offers = append(offers, provider.Offer{Method: order.Method{Provider: Name, Name: cashier.name, Instalments: term}, Only: cashier.device})
		}
	}
	return offers
}

// Accept implements provider.Provider.
func (*Client) Accept(amount money.Amount) error {
	if amount.Currency != currency || amount.Minor > maxFen {
		return fault.Field("provider", "amount_not_accepted", Name, amount.String(), money.Amount{Minor: maxFen, Currency: currency}.String())
	}
	return nil
}

// Deadline implements provider.Provider. Alipay takes whole seconds, at least a minute ahead.
func (*Client) Deadline(now, orderExpiry time.Time) time.Time {
	if soonest := now.Add(65 * time.Second); orderExpiry.Before(soonest) {
		orderExpiry = soonest
	}
	return orderExpiry.Truncate(time.Second)
}
