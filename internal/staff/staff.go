// Package staff keeps the people who use the console, and their logins.
package staff

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// Password limits. bcrypt reads no more than 72 bytes.
const (
	minPasswordLength = 8
	maxPasswordBytes  = 72
	// HashCost is bcrypt's work factor.
	HashCost = 12
)

// Member is a person with a console account.
type Member struct {
	authz.Actor
	TimeZone  string    `json:"time_zone"`
	CreatedAt time.Time `json:"created_at"`
}

// Directory manages staff.
type Directory struct {
	db   *postgres.DB
	cost int
	// decoy is checked for an unknown address, so that the time taken does not tell which accounts exist.
	decoy func() ([]byte, error)
}

// NewDirectory hashes passwords at the given cost.
func NewDirectory(db *postgres.DB, cost int) *Directory {
	return &Directory{db: db, cost: cost, decoy: sync.OnceValues(func() ([]byte, error) { return bcrypt.GenerateFromPassword(nil, cost) })}
}

func normalise(email string) string { return strings.ToLower(strings.TrimSpace(email)) }

// Add creates an account, for the operator.
func (d *Directory) Add(ctx context.Context, email string, role authz.Role, password string) error {
	email = normalise(email)
	if err := fault.Email("email", email); err != nil {
		return err
	}
	if !slices.Contains(authz.Roles, role) {
		return fault.Field("role", "one_of", "agent, lead, auditor, admin")
	}
	if utf8.RuneCountInString(password) < minPasswordLength || len(password) > maxPasswordBytes {
		return fault.Field("password", "password", minPasswordLength, maxPasswordBytes)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), d.cost)
	if err != nil {
		return fmt.Errorf("hash the password: %w", err)
	}
	return d.db.InTx(ctx, func(tx *postgres.Tx) error {
		audit.Record(tx, authz.Operator, audit.Entry{Action: audit.AddStaff, Detail: email, After: string(role)})
		err := tx.Read(ctx, new(int64), `INSERT INTO staff (email, role, password_hash, created_at) VALUES (?, ?, ?, ?)
			ON CONFLICT DO NOTHING RETURNING to_json(id)`, email, role, string(hash), tx.Now)
		if errors.Is(err, postgres.ErrNotFound) {
			return fault.New(fault.Conflict, "staff_exists", email)
		}
		return err
	})
}

// Disable ends a person's access from their next request on, for the operator.
func (d *Directory) Disable(ctx context.Context, email string) error {
	email = normalise(email)
	return d.db.InTx(ctx, func(tx *postgres.Tx) error {
		audit.Record(tx, authz.Operator, audit.Entry{Action: audit.DisableStaff, Detail: email})
		err := tx.Read(ctx, new(int64), "UPDATE staff SET disabled = true WHERE email = ? RETURNING to_json(id)", email)
		if errors.Is(err, postgres.ErrNotFound) {
			return fault.New(fault.NotFound, "no_staff", email)
		}
		return err
	})
}

// List gives everyone, for an admin.
func (d *Directory) List(ctx context.Context, by authz.Actor) (members []Member, err error) {
	if err := audit.Require(ctx, d.db, by, authz.Administer, audit.Entry{Action: audit.ViewAdmin}); err != nil {
		return nil, err
	}
	err = d.db.Read(ctx, &members, "SELECT json_agg(s ORDER BY email) FROM (SELECT id, email, role, disabled, created_at FROM staff) s")
	return members, err
}

// Able lists the addresses of the people who hold a permission.
func Able(ctx context.Context, db postgres.Reader, p authz.Permission) (emails []string, err error) {
	var everyone []authz.Actor
	err = db.Read(ctx, &everyone, "SELECT coalesce(json_agg(s ORDER BY email), '[]') FROM (SELECT email, role, disabled FROM staff) s")
	for _, person := range everyone {
		if person.Can(p) {
			emails = append(emails, person.Email)
		}
	}
	return emails, err
}

// SetTimeZone saves the zone that a person reads times in.
func (d *Directory) SetTimeZone(ctx context.Context, by authz.Actor, name string) error {
	if err := audit.Require(ctx, d.db, by, authz.Preferences, audit.Entry{Action: audit.SetPreferences}); err != nil {
		return err
	}
	if _, err := config.LoadZone(name); err != nil {
		return fault.Field("time_zone", "time_zone")
	}
	_, err := d.db.ExecContext(ctx, "UPDATE staff SET time_zone = ? WHERE id = ?", name, by.ID)
	return err
}

// Hold reads a person's present rights, and keeps them from changing until the transaction ends.
func Hold(ctx context.Context, tx *postgres.Tx, id int64) (actor authz.Actor, err error) {
	err = tx.Read(ctx, &actor, "SELECT to_json(s) FROM (SELECT id, email, role, disabled FROM staff WHERE id = ? FOR SHARE) s", id)
	if err != nil {
		return actor, fmt.Errorf("read staff member %d: %w", id, err)
	}
	return actor, nil
}
