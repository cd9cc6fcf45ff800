// Package sso asks an OpenID Connect provider who a person is: the code flow, with PKCE and a nonce.
package sso

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/keys"
	"paydesk/internal/outbound"
	"paydesk/internal/postgres"
)

const (
	// CallbackPath is where the provider sends the browser back to.
	CallbackPath = "/login/sso/callback"
	// Lifetime is how long a person may take at the provider.
	Lifetime = 10 * time.Minute
	purpose  = "single sign-on"
)

var client = outbound.NewClient(8 * time.Second)

// Provider is the one identity provider.
type Provider struct {
	settings config.OIDC
	keys     keys.Keys
	redirect string
	maxAge   time.Duration
	// found is set at first use, so that a provider that is down does not stop the start.
	found atomic.Pointer[oidc.Provider]
}

// New checks the settings. With none, it gives nil.
func New(c config.Config, k keys.Keys) (*Provider, error) {
	if c.OIDC == (config.OIDC{}) {
		return nil, nil
	}
	if err := config.Require("OpenID Connect", "CONSOLE_OIDC_", map[string]string{"ISSUER": c.OIDC.Issuer, "CLIENT_ID": c.OIDC.ClientID, "CLIENT_SECRET": c.OIDC.ClientSecret}); err != nil {
		return nil, err
	}
	if u, ok := config.WebURL(c.OIDC.Issuer); !ok || (u.Scheme == "http" && !config.Loopback(u.Hostname())) {
		return nil, errors.New("CONSOLE_OIDC_ISSUER must be an https URL, or an http one on loopback")
	}
	return &Provider{settings: c.OIDC, keys: k, redirect: c.PublicURL + CallbackPath, maxAge: c.SignIn.FreshFor}, nil
}

// Identity is whom the provider vouches for.
type Identity struct {
	// Subject is the issuer and its own lasting name for the person.
	Subject, Email string
	// MultiFactor is set if the provider says that it checked more than one factor.
	MultiFactor bool
	VerifiedAt  time.Time
}

// flow is what the browser carries, encrypted, while it is at the provider.
type flow struct {
	State, Nonce, Verifier, Next string
	Began                        time.Time
}

func (p *Provider) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	found := p.found.Load()
	if found == nil {
		var err error
		if found, err = oidc.NewProvider(oidc.ClientContext(ctx, client), p.settings.Issuer); err != nil {
			slog.ErrorContext(ctx, "the provider of single sign-on cannot be reached", "error", outbound.Describe(err))
			return nil, nil, fault.New(fault.Unavailable, "sso_down")
		}
		p.found.Store(found)
	}
	return found, &oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: p.settings.ClientSecret, Endpoint: found.Endpoint(), RedirectURL: p.redirect, Scopes: []string{oidc.ScopeOpenID, "email"},
	}, nil
}

// Begin gives the address to send the browser to, and a cookie's value that Finish needs back.
func (p *Provider) Begin(ctx context.Context, next string) (address, cookie string, err error) {
	_, settings, err := p.discover(ctx)
	if err != nil {
		return "", "", err
	}
	f := flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: next, Began: time.Now()}
	// max_age has the provider check the person anew if its own check is old, so that a login here is a fresh one.
	return settings.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier), oauth2.SetAuthURLParam("max_age", strconv.Itoa(int(p.maxAge.Seconds())))),
		p.keys.Encrypt(purpose, postgres.JSON(f)), nil
}

// Finish reads the provider's answer. Whatever is wrong with it is one Unauthenticated fault; the log says what.
func (p *Provider) Finish(ctx context.Context, cookie string, answer url.Values) (who Identity, next string, err error) {
	var f flow
	text, _ := p.keys.Decrypt(purpose, cookie)
	if json.Unmarshal([]byte(text), &f) != nil || f.State != answer.Get("state") || time.Since(f.Began) > Lifetime {
		return who, "", fault.New(fault.Unauthenticated, "sso_failed")
	}
	if who, err = p.identify(oidc.ClientContext(ctx, client), f, answer); err != nil {
		slog.WarnContext(ctx, "single sign-on failed", "error", postgres.Excerpt(err.Error(), 300))
		return who, f.Next, fault.New(fault.Unauthenticated, "sso_failed")
	}
	return who, f.Next, nil
}

func (p *Provider) identify(ctx context.Context, f flow, answer url.Values) (who Identity, err error) {
	if answer.Has("error") {
		return who, errors.New("the provider answered " + answer.Get("error"))
	}
	found, settings, err := p.discover(ctx)
	if err != nil {
		return who, err
	}
	tokens, err := settings.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(f.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its own text may quote the client secret back.
		return who, errors.New("the provider refused the code: " + refusal.Response.Status + " " + refusal.ErrorCode)
	} else if err != nil {
		return who, err
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := found.Verifier(&oidc.Config{ClientID: p.settings.ClientID}).Verify(ctx, raw)
	if err != nil {
		return who, err
	}
	var claims struct {
		Email    string   `json:"email"`
		Verified bool     `json:"email_verified"`
		Methods  []string `json:"amr"`
		AuthTime float64  `json:"auth_time"`
	}
	switch err := token.Claims(&claims); {
	case err != nil:
		return who, err
	case token.Nonce != f.Nonce:
		return who, errors.New("the ID token is for another login")
	case !claims.Verified || token.Subject == "":
		return who, errors.New("the ID token lacks a subject, or does not say that its e-mail address is verified")
	}
	// A provider that gives no auth_time has ignored max_age, so its check counts as old.
	return Identity{
		Subject: token.Issuer + " " + postgres.Excerpt(token.Subject, 255), Email: claims.Email,
		MultiFactor: slices.Contains(claims.Methods, "mfa"), VerifiedAt: time.Unix(int64(claims.AuthTime), 0),
	}, nil
}
