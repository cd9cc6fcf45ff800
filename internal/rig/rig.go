// Package rig runs a whole Paydesk against the sandbox, and drives it over HTTP as its users do.
// The demo and the scenario tests are both built on it.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"paydesk/internal/apikey"
	"paydesk/internal/app"
	"paydesk/internal/config"
	"paydesk/internal/postgres"
	"paydesk/internal/sandbox"
)

// Clock is the real time, moved.
type Clock struct{ offset atomic.Int64 }

// Now reads the clock.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Set moves the clock to t, from where it runs on.
func (c *Clock) Set(t time.Time) { c.offset.Store(int64(time.Until(t))) }

// Reset makes it the real time again.
func (c *Clock) Reset() { c.offset.Store(0) }

// Rig is one server without workers, its sandbox and their clock.
type Rig struct {
	*app.App
	DB    *postgres.DB
	Parts app.Parts
	Clock *Clock
	sandbox.World
	// StandIns are the sandbox's routes.
	StandIns *http.ServeMux
	// URL is the console's address, and SandboxURL that of the switches.
	URL, SandboxURL string
	APIKey          string
	// Inspect, if set, sees every reply of the merchant API.
	Inspect func(method, path, body string, reply Reply)

	stop func() error
}

// Start serves on the listener. Of the settings it keeps only the public URL, the zone, the keys, sign-in, the rate and metrics: providers,
// the receiver and the mail server are always the sandbox, on loopback.
func Start(ctx context.Context, db *postgres.DB, listener net.Listener, keys sandbox.Keys, settings app.Parts) (*Rig, error) {
	r := &Rig{DB: db, Clock: new(Clock), URL: settings.PublicURL}
	db.Now = r.Clock.Now
	r.World = sandbox.New(keys, r.Clock.Now)
	r.Alipay.MessageURL = r.URL + "/callbacks/alipay"
	r.StandIns = r.Routes()
	loopback, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the sandbox: %w", err)
	}
	mail, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(fmt.Errorf("listen for mail: %w", err), loopback.Close())
	}
	r.SandboxURL = "http://" + loopback.Addr().String()

	r.Parts, err = app.Load(config.Config{
		PublicURL: settings.PublicURL, Zone: settings.Zone, KeyDir: settings.KeyDir, OIDC: settings.OIDC, ProviderRate: settings.ProviderRate, MetricsToken: settings.MetricsToken,
		SignIn: cmp.Or(settings.SignIn, config.WithoutSecondFactor()),
		Alipay: config.Alipay{
			AppID: sandbox.AppID, SellerID: sandbox.SellerID, Gateway: r.SandboxURL + "/gateway.do",
			PrivateKeyFile: keys.MerchantPrivateFile, PublicKeyFile: keys.AlipayPublicFile,
		},
		Swedbank: config.Swedbank{Token: sandbox.SwedbankToken, PayeeID: sandbox.PayeeID, URL: r.SandboxURL},
		SMTP: config.SMTP{
			Host: "127.0.0.1", Port: mail.Addr().(*net.TCPAddr).Port, Username: sandbox.MailUser, Password: sandbox.MailPassword, From: "Shop <pay@example.com>",
		},
		Webhook: config.Webhook{URL: r.SandboxURL + "/webhook", Secret: r.Merchant.Secret()},
	})
	if r.Parts.HashCost = settings.HashCost; err == nil {
		r.App = app.New(db, r.Parts)
	}
	if err != nil {
		return nil, errors.Join(err, loopback.Close(), mail.Close())
	}

	stopMail := r.Mailbox.Serve(mail)
	standIns := &http.Server{Handler: r.StandIns, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = standIns.Serve(loopback) }()
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() { served <- r.Serve(serving, listener, false) }()
	r.stop = func() error {
		stopServing()
		return errors.Join(standIns.Close(), stopMail(), <-served)
	}
	return r, nil
}

// Stop stops the server and the sandbox.
func (r *Rig) Stop() error {
	client.CloseIdleConnections()
	return r.stop()
}

// CreateKey gives the rig an API key to call with.
func (r *Rig) CreateKey(ctx context.Context, name string) (err error) {
	r.APIKey, err = apikey.Create(ctx, r.DB, name)
	return err
}

// Pass moves the clock on, stopping to do each piece of background work when it falls due.
func (r *Rig) Pass(ctx context.Context, d time.Duration) error {
	end := r.Clock.Now().Add(d)
	for {
		if err := r.Jobs.Drain(ctx); err != nil {
			return err
		}
		var next time.Time
		err := r.DB.Read(ctx, &next, "SELECT to_json(least(?, next_due()))", end)
		if err != nil {
			return err
		}
		if next.After(r.Clock.Now()) {
			r.Clock.Set(next)
		}
		if end.Sub(next) < time.Millisecond {
			return r.Jobs.Drain(ctx)
		}
	}
}
