package staff

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/bcrypt"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// Throttling counts by client address, so that a stranger elsewhere cannot lock a person out.
const (
	throttleWindow     = 15 * time.Minute
	attemptsPerAccount = 5
	attemptsPerAddress = 100
)

// Login checks a password. It gives the same Unauthenticated fault whatever was wrong, or a Throttled one.
func (d *Directory) Login(ctx context.Context, email, password, address string) (authz.Actor, error) {
	email = postgres.Excerpt(normalise(email), 254)
	accountKey := address + " " + email

	// Count before checking, so that guesses sent together cannot all get in under the limit.
	over, firstRefusal, err := d.countAttempt(ctx, address, attemptsPerAddress)
	if err == nil && !over {
		over, firstRefusal, err = d.countAttempt(ctx, accountKey, attemptsPerAccount)
	}
	if err != nil {
		return authz.Actor{}, err
	}

	var found struct {
		authz.Actor
		Hash string `json:"password_hash"`
	}
	err = d.db.Read(ctx, &found, "SELECT to_json(s) FROM staff s WHERE email = ?", email)
	known := err == nil
	if errors.Is(err, postgres.ErrNotFound) {
		// What was typed stays out of the log: it may be a password in the wrong box.
		found.Email = "unknown"
		var decoy []byte
		decoy, err = d.decoy()
		found.Hash = string(decoy)
	}
	if err != nil {
		return authz.Actor{}, fmt.Errorf("log in: %w", err)
	}
	found.Address = address

	attempt := audit.Entry{Action: audit.Login}
	throttled := fault.New(fault.Throttled, "throttled", int(throttleWindow.Minutes()))
	switch {
	case firstRefusal:
		return authz.Actor{}, audit.Refuse(ctx, d.db, found.Actor, attempt, throttled)
	case over:
		return authz.Actor{}, throttled
	case bcrypt.CompareHashAndPassword([]byte(found.Hash), []byte(password)) != nil || len(password) > maxPasswordBytes || !known || found.Disabled:
		return authz.Actor{}, audit.Refuse(ctx, d.db, found.Actor, attempt, fault.New(fault.Unauthenticated, "login"))
	}
	return found.Actor, d.db.InTx(ctx, func(tx *postgres.Tx) error {
		tx.Write("DELETE FROM login_attempts WHERE key = ?", accountKey)
		tx.Write("UPDATE login_attempts SET attempts = attempts - 1 WHERE key = ?", address)
		audit.Record(tx, found.Actor, attempt)
		return nil
	})
}

func (d *Directory) countAttempt(ctx context.Context, key string, limit int) (over, firstOver bool, err error) {
	now := d.db.Now()
	var attempts int
	err = d.db.Read(ctx, &attempts, `INSERT INTO login_attempts AS a VALUES (?0, 1, ?1) ON CONFLICT (key) DO UPDATE
		SET attempts = CASE WHEN a.since < ?2 THEN 1 ELSE a.attempts + 1 END, since = CASE WHEN a.since < ?2 THEN ?1 ELSE a.since END
		RETURNING to_json(attempts)`, key, now, now.Add(-throttleWindow))
	if err != nil {
		return false, false, fmt.Errorf("count a login attempt: %w", err)
	}
	return attempts > limit, attempts == limit+1, nil
}

// Purge drops login attempts and sessions that can no longer matter.
func Purge(ctx context.Context, db *postgres.DB) error {
	_, err := db.ExecContext(ctx, "DELETE FROM login_attempts WHERE since < ?; DELETE FROM sessions WHERE expires_at < ?",
		db.Now().Add(-throttleWindow), time.Now().Add(-time.Hour))
	return err
}
