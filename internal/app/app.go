// Package app wires the services together, for the commands, the demo and the tests.
package app

import (
	"cmp"
	"context"
	"errors"
	"net"

	"github.com/gorilla/mux"
	"golang.org/x/sync/errgroup"

	"paydesk/internal/action"
	"paydesk/internal/agentpay"
	"paydesk/internal/audit"
	"paydesk/internal/config"
	"paydesk/internal/email"
	"paydesk/internal/fulfillment"
	"paydesk/internal/gate"
	"paydesk/internal/handlers"
	"paydesk/internal/handlers/api"
	console "paydesk/internal/handlers/staff"
	"paydesk/internal/health"
	"paydesk/internal/jobs"
	"paydesk/internal/keys"
	"paydesk/internal/notify"
	"paydesk/internal/postgres"
	"paydesk/internal/postgres/embedded"
	"paydesk/internal/provider"
	"paydesk/internal/provider/alipay"
	"paydesk/internal/provider/swedbank"
	"paydesk/internal/reconcile"
	"paydesk/internal/sso"
	"paydesk/internal/staff"
	"paydesk/internal/subscription"
	"paydesk/internal/transition"
	"paydesk/internal/usage"
	"paydesk/internal/webhook"
	"paydesk/migrations"
)

// WithDatabase opens and migrates the configured database, or else the embedded one, for the length of work.
func WithDatabase(ctx context.Context, c config.Config, work func(*postgres.DB) error) (err error) {
	url := c.DatabaseURL
	if url == "" {
		server, startErr := embedded.Start(ctx, c.DataDir, nil)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Stop()) }()
		url = server.URL
	}
	db, err := postgres.Open(ctx, url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.Migrate(ctx, migrations.Files); err != nil {
		return err
	}
	return work(db)
}

// Parts are what the settings describe. Loading them checks the settings, and needs no database.
type Parts struct {
	config.Config
	Providers []provider.Provider
	Sender    *webhook.Sender
	Mail      *email.Sender
	Keys      keys.Keys
	// SSO is nil if there is none.
	SSO *sso.Provider
	// HashCost is bcrypt's work factor, if not the default.
	HashCost int
}

// Load sets up each provider that has settings, the webhook, e-mail and sign-in, and reads the keys.
func Load(c config.Config) (parts Parts, err error) {
	parts.Config = c
	if c.Alipay != (config.Alipay{}) {
		client, err := alipay.New(c.Alipay)
		if err != nil {
			return parts, err
		}
		parts.Providers = append(parts.Providers, client)
	}
	if c.Swedbank != (config.Swedbank{}) {
		client, err := swedbank.New(c.Swedbank)
		if err != nil {
			return parts, err
		}
		parts.Providers = append(parts.Providers, client)
	}
	if parts.Mail, err = email.New(c.SMTP); err != nil {
		return parts, err
	}
	if parts.Sender, err = webhook.New(c.Webhook); err != nil {
		return parts, err
	}
	if parts.Keys, err = keys.Load(c.KeyDir); err != nil {
		return parts, err
	}
	parts.SSO, err = sso.New(c, parts.Keys)
	return parts, err
}

// A bill can be read, and orders imported, before their provider is set up.
var billFormats = map[string]provider.BillFormat{alipay.Name: alipay.ReadBill, swedbank.Name: swedbank.ReadBill}

// Origins are the providers that an imported order may name.
var Origins = []provider.Origin{alipay.Origin, swedbank.Origin}

// App is one Paydesk process.
type App struct {
	Jobs      *jobs.Runner
	Router    *mux.Router
	Directory *staff.Directory
	settings  config.Config
}

// New wires the services to a database.
func New(db *postgres.DB, parts Parts) *App {
	messages := &notify.Service{DB: db, Webhooks: parts.Sender, Mail: parts.Mail, PublicURL: parts.PublicURL, Zone: parts.Zone}
	calls := gate.New(db, cmp.Or(parts.ProviderRate, config.DefaultProviderRate))
	transitions := transition.New(db, messages, parts.Providers, calls, parts.PublicURL)
	subscriptions := &subscription.Service{DB: db, Transitions: transitions, Messages: messages, Gate: calls}
	deliveries := fulfillment.New(db, parts.Sender, parts.Providers, calls)
	actions := action.New(db, transitions, deliveries, subscriptions, messages)
	directory := staff.NewDirectory(db, parts.Keys, parts.SignIn, cmp.Or(parts.HashCost, staff.HashCost))
	sealer := audit.NewSealer(db, parts.Keys)
	monitor := &health.Monitor{DB: db, Messages: messages, Zone: parts.Zone}
	for _, p := range parts.Providers {
		monitor.Providers = append(monitor.Providers, p.Name())
	}
	bills := &reconcile.Service{DB: db, Transitions: transitions, Formats: billFormats}
	return &App{
		Jobs: &jobs.Runner{
			DB: db, Transitions: transitions, Deliveries: deliveries, Actions: actions, Messages: messages, Sealer: sealer, Monitor: monitor, Bills: bills,
			Subscriptions: subscriptions,
		},
		Router: handlers.NewRouter(&console.Console{
			DB: db, Directory: directory, Transitions: transitions, Actions: actions, Sealer: sealer, SSO: parts.SSO, Monitor: monitor, Bills: bills,
			Zone: parts.Zone, PublicURL: parts.PublicURL, Secure: parts.SecureCookies(),
		}, api.Services{
			DB: db, Transitions: transitions, Meter: usage.Meter{DB: db, Zone: parts.Zone}, Subscriptions: subscriptions,
			Agents: &agentpay.Service{DB: db, Transitions: transitions, Gate: calls},
		}, parts.MetricsToken),
		Directory: directory, settings: parts.Config,
	}
}

// Serve answers requests until ctx ends, with or without workers beside it.
func (a *App) Serve(ctx context.Context, listener net.Listener, workers bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return handlers.Serve(ctx, listener, a.Router, a.settings) })
	if workers {
		group.Go(func() error { return a.Jobs.Run(ctx) })
	}
	return group.Wait()
}
