// Package alipay speaks Alipay's gateway.do protocol, version 1.0, with RSA2 signatures.
package alipay

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/outbound"
	"paydesk/internal/provider"
)

const (
	name       = "alipay"
	production = "https://openapi.alipay.com/gateway.do"
	currency   = "CNY"
	maxFen     = 100_000_000_00
)

// beijing is the zone of every time in the protocol, which never names it.
var beijing = time.FixedZone("GMT+8", 8*60*60)

// Client is one application at Alipay.
type Client struct {
	appID, sellerID, gateway string
	keys
	http *http.Client
}

var _ provider.Provider = (*Client)(nil)

// New checks the settings and loads the keys.
func New(c config.Alipay) (*Client, error) {
	required := map[string]string{
		"APP_ID": c.AppID, "SELLER_ID": c.SellerID, "PRIVATE_KEY_FILE": c.PrivateKeyFile, "PUBLIC_KEY_FILE": c.PublicKeyFile,
	}
	if c.AppCertFile != "" || c.RootCertFile != "" {
		required["APP_CERT_FILE"], required["ROOT_CERT_FILE"] = c.AppCertFile, c.RootCertFile
	}
	var missing []string
	for setting, value := range required {
		if value == "" {
			missing = append(missing, "CONSOLE_ALIPAY_"+setting)
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return nil, fmt.Errorf("the Alipay settings are incomplete: set %s too", strings.Join(missing, ", "))
	}
	gateway := cmp.Or(c.Gateway, production)
	if u, ok := config.WebURL(gateway); !ok || u.RawQuery != "" {
		return nil, errors.New("CONSOLE_ALIPAY_GATEWAY must be an http or https URL with no query")
	}
	keys, err := loadKeys(c)
	if err != nil {
		return nil, err
	}
	return &Client{appID: c.AppID, sellerID: c.SellerID, gateway: gateway, keys: keys, http: outbound.NewClient(provider.Timeout)}, nil
}

// Name implements provider.Provider.
func (*Client) Name() string { return name }

// Account implements provider.Provider.
func (c *Client) Account() string { return account(c.appID, c.sellerID) }

func account(appID, sellerID string) string { return appID + "/" + sellerID }

// Methods implements provider.Provider. Instalments are Huabei's terms.
func (*Client) Methods() (methods []order.Method) {
	for _, method := range []string{"page", "wap"} {
		for _, term := range []int{0, 3, 6, 12} {
			methods = append(methods, order.Method{Provider: name, Name: method, Instalments: term})
		}
	}
	return methods
}

// Accept implements provider.Provider.
func (*Client) Accept(amount money.Amount) error {
	if amount.Currency != currency || amount.Minor > maxFen {
		return fault.Field("provider", "amount_not_accepted", name, amount.String(), money.Amount{Minor: maxFen, Currency: currency}.String())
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
