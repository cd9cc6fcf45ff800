// Package apikey keeps the merchant's API keys, as hashes.
package apikey

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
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
	// Hint is the key's last characters; empty until it is collected.
	Hint      string    `json:"hint"`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at"`
}

// Revoked reports whether the key is refused.
func (k Key) Revoked() bool { return !k.RevokedAt.IsZero() }

// State is the key for the audit log's before and after.
func (k Key) State() string {
	return fmt.Sprintf("name=%q key=pdk_…%s revoked=%t", k.Name, k.Hint, k.Revoked())
}

// A key is 256 random bits, so a fast hash is enough.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// CheckName checks what a new key is to be called.
func CheckName(name string) error { return fault.Line("name", name, 100) }

func newSecret() (secret, hint string) {
	secret = "pdk_" + rand.Text() + rand.Text()
	return secret, secret[len(secret)-4:]
}

// Create makes a key for the operator. It cannot be read again.
func Create(ctx context.Context, db *postgres.DB, name string) (string, error) {
	if err := CheckName(name); err != nil {
		return "", err
	}
	secret, hint := newSecret()
	return secret, db.InTx(ctx, func(tx *postgres.Tx) error {
		tx.Write("INSERT INTO api_keys (name, key_hash, hint, created_at) VALUES (?, ?, ?, ?)", name, hash(secret), hint, tx.Now)
		audit.Record(tx, authz.Operator, audit.Entry{Action: audit.CreateKey, Target: name, After: Key{Name: name, Hint: hint}.State()})
		return nil
	})
}

// Reserve makes a key that has no secret until the maker of the request collects it.
func Reserve(tx *postgres.Tx, name string, requestID int64) {
	tx.Write("INSERT INTO api_keys (name, request_id, created_at) VALUES (?, ?, ?)", name, requestID, tx.Now)
}

// Waits reports whether a request's key is still to be collected.
func Waits(ctx context.Context, db postgres.Reader, requestID int64) (waits bool, err error) {
	err = db.Read(ctx, &waits, "SELECT to_json(EXISTS (SELECT FROM api_keys WHERE request_id = ? AND key_hash IS NULL AND revoked_at IS NULL))", requestID)
	return waits, err
}

// Issue makes the secret of a key that waits.
func Issue(tx *postgres.Tx, requestID int64) string {
	secret, hint := newSecret()
	tx.Write("UPDATE api_keys SET key_hash = ?, hint = ? WHERE request_id = ?", hash(secret), hint, requestID)
	return secret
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

const selectKeys = "SELECT id, name, hint, created_at, revoked_at FROM api_keys"

// List gives every key, for an admin.
func List(ctx context.Context, db *postgres.DB, by authz.Actor) (keys []Key, err error) {
	if err := audit.Require(ctx, db, by, authz.Administer, audit.Entry{Action: audit.ViewAdmin}); err != nil {
		return nil, err
	}
	err = db.Read(ctx, &keys, "SELECT coalesce(json_agg(k), '[]') FROM ("+selectKeys+" ORDER BY id) k")
	return keys, err
}

// Find reads a key. Its ID is 0 if there is none.
func Find(ctx context.Context, db postgres.Reader, id int64) (key Key, err error) {
	if err = db.Read(ctx, &key, "SELECT to_json(k) FROM ("+selectKeys+" WHERE id = ?) k", id); errors.Is(err, postgres.ErrNotFound) {
		return key, nil
	}
	return key, err
}

// End has a key's next call refused, on every server.
func End(tx *postgres.Tx, key Key) {
	tx.Write("UPDATE api_keys SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL", tx.Now, key.ID)
}

// Revoke ends the key in use that has the id, or the name, for the operator.
func Revoke(ctx context.Context, db *postgres.DB, id int64, name string) error {
	keys, err := List(ctx, db, authz.Operator)
	keys = slices.DeleteFunc(keys, func(k Key) bool { return k.Revoked() || (k.ID != id && k.Name != name) })
	switch {
	case err != nil:
		return err
	case len(keys) == 0:
		return fault.New(fault.NotFound, "result.no_key")
	case len(keys) > 1:
		return fault.Field("name", "key_name_shared", len(keys))
	}
	return db.InTx(ctx, func(tx *postgres.Tx) error {
		End(tx, keys[0])
		audit.Record(tx, authz.Operator, audit.Entry{Action: audit.RevokeKey, Target: fmt.Sprint(keys[0].ID), Before: keys[0].State()})
		return nil
	})
}
