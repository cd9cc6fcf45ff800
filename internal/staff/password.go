package staff

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/bcrypt"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// LinkLifetime is how long a one-time link works.
const LinkLifetime = 72 * time.Hour

// digest is for what is too random to guess, where a fast hash is enough.
func digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// LinkWaits reports whether a request's link is still to be collected.
func LinkWaits(ctx context.Context, db postgres.Reader, requestID int64) (waits bool, err error) {
	err = db.Read(ctx, &waits, "SELECT to_json(EXISTS (SELECT FROM staff WHERE invite_request = ?))", requestID)
	return waits, err
}

// IssueLink makes the token of a link that waits. Only its hash is kept.
func IssueLink(tx *postgres.Tx, requestID int64) string {
	token := rand.Text()
	tx.Write("UPDATE staff SET invite_request = 0, invite_hash = ?, invite_expires = ? WHERE invite_request = ?", digest(token), tx.Now.Add(LinkLifetime), requestID)
	return token
}

// Invited reads whom a link is for. It gives a NotFound fault if it is wrong, used or too old.
func (d *Directory) Invited(ctx context.Context, token string) (*Member, error) {
	return invited(ctx, d.db, token, d.db.Now(), "")
}

func invited(ctx context.Context, db postgres.Reader, token string, now time.Time, lock string) (*Member, error) {
	m, err := find(ctx, db, "invite_hash = ? AND invite_expires > ? AND NOT disabled"+lock, digest(token), now)
	if m == nil && err == nil {
		err = fault.New(fault.NotFound, "no_invitation")
	}
	return m, err
}

// accept uses a link up, and sets the password.
func (d *Directory) accept(ctx context.Context, token, password, address string) (m *Member, err error) {
	if _, err := d.Invited(ctx, token); err != nil {
		return nil, err // Before the slow hash, which a stranger must not be able to cause.
	}
	hash, err := d.hash(password)
	if err != nil {
		return nil, err
	}
	err = d.db.InTx(ctx, func(tx *postgres.Tx) error {
		if m, err = invited(ctx, tx, token, tx.Now, " FOR NO KEY UPDATE"); err != nil {
			return err
		}
		m.Address = address
		setPassword(tx, m, hash)
		audit.Record(tx, m.Actor, audit.Entry{Action: audit.SetPassword, Target: m.Email, Message: "how.link"})
		return nil
	})
	return m, err
}

// ChangePassword sets the person's own password. It ends all their logins, and leaves me as the one to begin in their place.
func (d *Directory) ChangePassword(ctx context.Context, me *Session, password string) error {
	entry := audit.Entry{Action: audit.SetPassword, Target: me.Email}
	if err := audit.RequireFresh(ctx, d.db, me.Actor, authz.Preferences, entry); err != nil {
		return err
	}
	if !me.HasPassword {
		// Otherwise a person could outlast their removal from the provider of single sign-on.
		return audit.Refuse(ctx, d.db, me.Actor, entry, fault.New(fault.Conflict, "sso_only"))
	}
	hash, err := d.hash(password)
	if err != nil {
		return err
	}
	return d.db.InTx(ctx, func(tx *postgres.Tx) error {
		// A reset that came while the password was hashed must stand.
		if m, err := find(ctx, tx, "id = ? AND epoch = ? FOR NO KEY UPDATE", me.ID, me.Epoch); m == nil {
			return cmp.Or(err, error(fault.New(fault.Conflict, "result.setting_changed")))
		}
		setPassword(tx, &me.Member, hash)
		audit.Record(tx, me.Actor, entry)
		return nil
	})
}

func setPassword(tx *postgres.Tx, m *Member, hash string) {
	tx.Write("UPDATE staff SET password_hash = ?, invite_request = 0, invite_hash = NULL WHERE id = ?", hash, m.ID)
	endSessions(tx, m)
}

// passwordIs takes as long for nobody, and for someone with no password, as for anyone else.
func (d *Directory) passwordIs(ctx context.Context, id int64, password string) (bool, error) {
	var hash string
	err := d.db.Read(ctx, &hash, "SELECT to_json(password_hash) FROM staff WHERE id = ? AND password_hash <> ''", id)
	known := err == nil
	if errors.Is(err, postgres.ErrNotFound) {
		var decoy []byte
		decoy, err = d.decoy()
		hash = string(decoy)
	}
	if err != nil {
		return false, fmt.Errorf("check a password: %w", err)
	}
	return bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil && len(password) <= maxPasswordBytes && known, nil
}
