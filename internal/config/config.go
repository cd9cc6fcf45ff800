// Package config reads the CONSOLE_ settings from the environment.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Zones must resolve on a host that has no zone files.

	"github.com/caarlos0/env/v11"
)

// Config is every setting. docs/configuration.md explains them.
type Config struct {
	DatabaseURL string     `env:"DATABASE_URL"`
	DataDir     string     `env:"DATA_DIR"`
	Listen      string     `env:"LISTEN" envDefault:"127.0.0.1:8080"`
	PublicURL   string     `env:"PUBLIC_URL"`
	TimeZone    string     `env:"TIME_ZONE" envDefault:"Asia/Shanghai"`
	LogLevel    slog.Level `env:"LOG_LEVEL" envDefault:"info"`
	KeyDir      string     `env:"KEY_DIR"`
	// ProviderRate is the most calls a second to each provider, from all servers together.
	ProviderRate int `env:"PROVIDER_RATE"`
	// MetricsToken opens /metrics.
	MetricsToken string `env:"METRICS_TOKEN"`
	SignIn       SignIn
	OIDC         OIDC `envPrefix:"OIDC_"`
	// TrustedProxies may say who the client is, in X-Forwarded-For.
	TrustedProxies []netip.Prefix `env:"TRUSTED_PROXIES"`
	Alipay         Alipay         `envPrefix:"ALIPAY_"`
	Swedbank       Swedbank       `envPrefix:"SWEDBANK_"`
	SMTP           SMTP           `envPrefix:"SMTP_"`
	Webhook        Webhook        `envPrefix:"WEBHOOK_"`

	// Zone is TimeZone, loaded.
	Zone *time.Location `env:"-"`
}

// SignIn is how long a login lasts, and what it takes.
type SignIn struct {
	Require2FA bool          `env:"REQUIRE_2FA" envDefault:"true"`
	Idle       time.Duration `env:"IDLE_TIMEOUT" envDefault:"30m"`
	Lifetime   time.Duration `env:"LOGIN_LIFETIME" envDefault:"12h"`
	// FreshFor is how long after showing who they are a person may approve, or change a setting.
	FreshFor time.Duration `env:"FRESH_FOR" envDefault:"15m"`
}

// WithoutSecondFactor is the default sign-in, with a password alone.
func WithoutSecondFactor() SignIn {
	s, _ := env.ParseAsWithOptions[SignIn](env.Options{Environment: map[string]string{"REQUIRE_2FA": "false"}})
	return s
}

// OIDC is the provider of single sign-on.
type OIDC struct {
	Issuer       string `env:"ISSUER"`
	ClientID     string `env:"CLIENT_ID"`
	ClientSecret string `env:"CLIENT_SECRET"`
}

// Alipay is one application at Alipay. The two certificate files select certificate mode.
type Alipay struct {
	AppID          string `env:"APP_ID"`
	SellerID       string `env:"SELLER_ID"`
	SellerName     string `env:"SELLER_NAME"`
	PrivateKeyFile string `env:"PRIVATE_KEY_FILE"`
	PublicKeyFile  string `env:"PUBLIC_KEY_FILE"`
	AppCertFile    string `env:"APP_CERT_FILE"`
	RootCertFile   string `env:"ROOT_CERT_FILE"`
	Gateway        string `env:"GATEWAY"`
}

// Swedbank is one payee at Swedbank Pay.
type Swedbank struct {
	Token   string `env:"TOKEN"`
	PayeeID string `env:"PAYEE_ID"`
	URL     string `env:"URL"`
}

// SMTP is the server that takes our e-mail.
type SMTP struct {
	Host     string `env:"HOST"`
	Port     int    `env:"PORT"`
	Username string `env:"USERNAME"`
	Password string `env:"PASSWORD"`
	From     string `env:"FROM"`
}

// Webhook is the merchant's receiver. Secret may hold several, with spaces or commas between them.
type Webhook struct {
	URL    string `env:"URL"`
	Secret string `env:"SECRET"`
}

// Load reads the environment. Providers and the webhook check their own settings.
func Load() (Config, error) {
	c, err := env.ParseAsWithOptions[Config](env.Options{Prefix: "CONSOLE_"})
	if unreadable, ok := errors.AsType[env.ParseError](err); ok {
		return c, fmt.Errorf("%s cannot be read: %w", variableOf(reflect.TypeFor[Config](), "CONSOLE_", unreadable.Name), unreadable.Err)
	}
	if err != nil {
		return c, err
	}
	if c.Zone, err = LoadZone(c.TimeZone); err != nil {
		return c, fmt.Errorf("CONSOLE_TIME_ZONE: %w", err)
	}
	if c.PublicURL = strings.TrimRight(c.PublicURL, "/"); c.PublicURL != "" {
		if u, ok := WebURL(c.PublicURL); !ok || c.PublicURL != u.Scheme+"://"+u.Host {
			return c, errors.New("CONSOLE_PUBLIC_URL must be a scheme and host with no path, such as https://pay.example.com")
		}
	}
	if min(c.SignIn.Idle, c.SignIn.Lifetime, c.SignIn.FreshFor) < time.Second {
		return c, errors.New("CONSOLE_IDLE_TIMEOUT, CONSOLE_LOGIN_LIFETIME and CONSOLE_FRESH_FOR must each be a second or more, such as 30m")
	}
	if c.ProviderRate < 0 || c.ProviderRate > 10_000 {
		return c, errors.New("CONSOLE_PROVIDER_RATE must be from 1 to 10000")
	}
	if c.MetricsToken != "" && len(c.MetricsToken) < 16 {
		return c, errors.New("CONSOLE_METRICS_TOKEN must have 16 characters or more")
	}
	c.DataDir = cmp.Or(c.DataDir, defaultDataDir())
	c.KeyDir = cmp.Or(c.KeyDir, filepath.Join(c.DataDir, "keys"))
	return c, nil
}

// variableOf finds the variable of a field, which is all that the library's error names.
func variableOf(settings reflect.Type, prefix, name string) (variable string) {
	for field := range settings.Fields() {
		if tag := field.Tag.Get("env"); field.Name == name && tag != "" {
			return prefix + tag
		}
		if field.Type.Kind() == reflect.Struct {
			variable = cmp.Or(variable, variableOf(field.Type, prefix+field.Tag.Get("envPrefix"), name))
		}
	}
	return variable
}

func defaultDataDir() string {
	// PostgreSQL runs under another account than root, and could not enter root's home.
	dir, err := os.UserConfigDir()
	if err != nil || os.Geteuid() == 0 {
		dir = "/var/lib"
	}
	return filepath.Join(dir, "paydesk")
}

// LoadZone finds an IANA time zone by name.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("%q is not a time zone such as Asia/Shanghai", name)
	}
	return zone, nil
}

// WebURL parses an absolute http or https URL.
func WebURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// ResolvePublicURL defaults the public URL to the listener's address, which is right only on loopback.
func (c *Config) ResolvePublicURL(listener net.Addr) error {
	if c.PublicURL == "" {
		c.PublicURL = "http://" + listener.String()
		if c.SecureCookies() {
			return errors.New("CONSOLE_LISTEN is not a loopback address, so set CONSOLE_PUBLIC_URL to the address that browsers and providers use")
		}
	}
	return nil
}

// WorkersNeedPublicURL reports whether they put our address into calls to a provider, or into mail.
func (c *Config) WorkersNeedPublicURL() bool { return c.Swedbank.Token != "" || c.SMTP.Host != "" }

// SecureCookies is true unless the console is plain HTTP on loopback.
func (c *Config) SecureCookies() bool {
	u, ok := WebURL(c.PublicURL)
	if !ok || u.Scheme != "http" {
		return true
	}
	return !Loopback(u.Hostname())
}

// Loopback reports whether a host is this machine, so that nothing sent to it crosses a network.
func Loopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// Require names those of a group's settings that are empty. The keys of values follow prefix in their names.
func Require(group, prefix string, values map[string]string) error {
	var missing []string
	for name, value := range values {
		if value == "" {
			missing = append(missing, prefix+name)
		}
	}
	if missing == nil {
		return nil
	}
	slices.Sort(missing)
	return fmt.Errorf("the %s settings are incomplete: set %s too", group, strings.Join(missing, ", "))
}

// DefaultProviderRate is for when none is set.
const DefaultProviderRate = 50
