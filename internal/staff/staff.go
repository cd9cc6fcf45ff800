// Package staff keeps the people who use the console, and their logins.
package staff

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/config"
	"paydesk/internal/fault"
	"paydesk/internal/keys"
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
	TimeZone    string    `json:"time_zone"`
	HasPassword bool      `json:"has_password"`
	HasFactor   bool      `json:"has_factor"`
	HasSSO      bool      `json:"has_sso"`
	Revision    int       `json:"revision"`
	Epoch       int       `json:"epoch"`
	CreatedAt   time.Time `json:"created_at"`
	LastLoginAt time.Time `json:"last_login_at"`
}

// Status is disabled, invited (with no way in but a link) or active.
func (m Member) Status() string {
	switch {
	case m.Disabled:
		return "disabled"
	case !m.HasPassword && !m.HasSSO:
		return "invited"
	}
	return "active"
}

// State is the member for the audit log's before and after.
func (m Member) State() string {
	return fmt.Sprintf("role=%s status=%s second_factor=%t", m.Role, m.Status(), m.HasFactor)
}

const selectMembers = `SELECT id, email, role, disabled, time_zone, password_hash <> '' AS has_password, totp_secret <> '' AS has_factor,
	sso_subject <> '' AS has_sso, revision, epoch, created_at, last_login_at FROM staff`

// Directory manages staff.
type Directory struct {
	db     *postgres.DB
	keys   keys.Keys
	policy config.SignIn
	cost   int
	// decoy is checked for an unknown address, so that the time taken does not tell which accounts exist.
	decoy func() ([]byte, error)
}

// NewDirectory hashes passwords at the given cost. The operator's commands need no keys.
func NewDirectory(db *postgres.DB, k keys.Keys, policy config.SignIn, cost int) *Directory {
	return &Directory{db: db, keys: k, policy: policy, cost: cost, decoy: sync.OnceValues(func() ([]byte, error) { return bcrypt.GenerateFromPassword(nil, cost) })}
}

// Normalise is an address as accounts are kept under it.
func Normalise(email string) string {
	return postgres.Excerpt(strings.ToLower(strings.TrimSpace(email)), 300)
}

// Find reads a member, or gives nil.
func Find(ctx context.Context, db postgres.Reader, email string) (*Member, error) {
	return find(ctx, db, "email = ?", Normalise(email))
}

func find(ctx context.Context, db postgres.Reader, condition string, args ...any) (m *Member, err error) {
	err = db.Read(ctx, &m, "SELECT to_json(s) FROM ("+selectMembers+" WHERE "+condition+") s", args...)
	if errors.Is(err, postgres.ErrNotFound) {
		return nil, nil
	}
	return m, err
}

func (d *Directory) hash(password string) (string, error) {
	if utf8.RuneCountInString(password) < minPasswordLength || len(password) > maxPasswordBytes {
		return "", fault.Field("password", "password", minPasswordLength, maxPasswordBytes)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), d.cost)
	return string(hash), err
}

// List gives everyone, for an admin.
func (d *Directory) List(ctx context.Context, by authz.Actor) (members []Member, err error) {
	if err := audit.Require(ctx, d.db, by, authz.Administer, audit.Entry{Action: audit.ViewAdmin}); err != nil {
		return nil, err
	}
	err = d.db.Read(ctx, &members, "SELECT json_agg(s ORDER BY disabled, email) FROM ("+selectMembers+") s")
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
