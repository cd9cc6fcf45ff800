// Package apikey keeps the merchant's API keys, as hashes.
package apikey

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// Key describes a key without giving it away.
type Key struct {
	Name string `json:"name"`
	// Hint is the key's last characters.
	Hint      string    `json:"hint"`
	CreatedAt time.Time `json:"created_at"`
}

// A key is 256 random bits, so a fast hash is enough.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Create makes a key for the operator. It cannot be read again.
func Create(ctx context.Context, db *postgres.DB, name string) (string, error) {
	if err := fault.Line("name", name, 100); err != nil {
		return "", err
	}
	secret := "pdk_" + rand.Text() + rand.Text()
	return secret, db.InTx(ctx, func(tx *postgres.Tx) error {
		tx.Write("INSERT INTO api_keys (name, key_hash, hint, created_at) VALUES (?, ?, ?, ?)", name, hash(secret), secret[len(secret)-4:], tx.Now)
		audit.Record(tx, authz.Operator, audit.Entry{Action: audit.CreateKey, Detail: name})
		return nil
	})
}

// Authenticate gives the actor that a key stands for, or an Unauthenticated fault.
func Authenticate(ctx context.Context, db *postgres.DB, secret string) (authz.Actor, error) {
	var name string
	err := db.Read(ctx, &name, "SELECT to_json(name) FROM api_keys WHERE key_hash = ?", hash(secret))
	if errors.Is(err, postgres.ErrNotFound) {
		return authz.Actor{}, fault.New(fault.Unauthenticated, "api_key")
	}
	if err != nil {
		return authz.Actor{}, fmt.Errorf("check an API key: %w", err)
	}
	return authz.Actor{Email: "key: " + name}, nil
}

// List gives every key, for an admin.
func List(ctx context.Context, db *postgres.DB, by authz.Actor) (keys []Key, err error) {
	if err := audit.Require(ctx, db, by, authz.Administer, audit.Entry{Action: audit.ViewAdmin}); err != nil {
		return nil, err
	}
	err = db.Read(ctx, &keys, "SELECT coalesce(json_agg(k), '[]') FROM (SELECT name, hint, created_at FROM api_keys ORDER BY id) k")
	return keys, err
}
