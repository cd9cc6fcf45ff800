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
	ID   int64  `json:"id"`
	Name string `json:"name"`
	// Hint is the key's last characters.
	Hint      string    `json:"hint"`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at"`
}

// Revoked reports whether the key is refused.
func (k Key) Revoked() bool { return !k.RevokedAt.IsZero() }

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
	err := db.Read(ctx, &name, "SELECT to_json(name) FROM api_keys WHERE key_hash = ? AND revoked_at IS NULL", hash(secret))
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
	err = db.Read(ctx, &keys, "SELECT coalesce(json_agg(k), '[]') FROM (SELECT id, name, hint, created_at, revoked_at FROM api_keys ORDER BY id) k")
	return keys, err
}

// Revoke ends the key in use that has the id, or the name. Its next call is refused, on every server.
func Revoke(ctx context.Context, db *postgres.DB, by authz.Actor, id int64, name string) error {
	if err := audit.Require(ctx, db, by, authz.Administer, audit.Entry{Action: audit.RevokeKey}); err != nil {
		return err
	}
	return db.InTx(ctx, func(tx *postgres.Tx) error {
		var ended []Key
		err := tx.Read(ctx, &ended, `WITH ended AS (UPDATE api_keys SET revoked_at = ? WHERE (id = ? OR name = ?) AND revoked_at IS NULL RETURNING name, hint)
			SELECT coalesce(json_agg(ended), '[]') FROM ended`, tx.Now, id, postgres.Excerpt(name, 400))
		switch {
		case err != nil:
			return fmt.Errorf("revoke an API key: %w", err)
		case len(ended) == 0:
			return fault.New(fault.NotFound, "no_key")
		case len(ended) > 1:
			return fault.Field("name", "key_name_shared", len(ended))
		}
		audit.Record(tx, by, audit.Entry{Action: audit.RevokeKey, Detail: ended[0].Name + " pdk_…" + ended[0].Hint})
		return nil
	})
}
