package staff

import (
	"context"

	"paydesk/internal/authz"
	"paydesk/internal/postgres"
)

// The changes that an admin's request makes. Their callers hold LockSettings, check permission, and log.

// LockSettings makes changes to staff, keys and rules take turns, so that two cannot each leave the other's admin as the last.
func LockSettings(tx *postgres.Tx) { tx.Lock("settings") }

// IsLastAdmin reports whether nobody else could manage staff.
func IsLastAdmin(ctx context.Context, db postgres.Reader, m *Member) (last bool, err error) {
	if m.Role == authz.Admin && !m.Disabled {
		err = db.Read(ctx, &last, `SELECT to_json(NOT EXISTS (
			SELECT FROM staff WHERE role = ? AND id <> ? AND NOT disabled AND password_hash || sso_subject <> ''))`, authz.Admin, m.ID)
	}
	return last, err
}

// Invite creates an account with no way in. The maker of the request may collect a link for it.
func Invite(tx *postgres.Tx, email string, role authz.Role, requestID int64) {
	tx.Write("INSERT INTO staff (email, role, password_hash, invite_request, created_at) VALUES (?, ?, '', ?, ?)", email, role, requestID, tx.Now)
}

// change also ends any link, which was made for the account as it was.
func change(tx *postgres.Tx, m *Member, set string, args ...any) {
	tx.Write("UPDATE staff SET "+set+", revision = revision + 1, invite_request = 0, invite_hash = NULL WHERE id = ?", append(args, m.ID)...)
}

// endSessions leaves m fit to begin a new one.
func endSessions(tx *postgres.Tx, m *Member) {
	tx.Write("UPDATE staff SET epoch = epoch + 1 WHERE id = ?", m.ID)
	m.Epoch++
}

// SetRole takes effect on the member's next request.
func SetRole(tx *postgres.Tx, m *Member, role authz.Role) { change(tx, m, "role = ?", role) }

// Disable leaves the member's logins in place, so that what they still try is refused under their name.
func Disable(tx *postgres.Tx, m *Member) { change(tx, m, "disabled = true") }

// Enable lets the member log in again.
func Enable(tx *postgres.Tx, m *Member) {
	change(tx, m, "disabled = false")
	endSessions(tx, m)
}

// ResetFactor has the member set up a second factor anew.
func ResetFactor(tx *postgres.Tx, m *Member) {
	change(tx, m, "totp_secret = '', recovery_codes = '{}'")
	endSessions(tx, m)
}

// ResetPassword leaves the second factor in place. The maker of the request may collect a link to set a new password.
func ResetPassword(tx *postgres.Tx, m *Member, requestID int64) {
	change(tx, m, "password_hash = '', sso_subject = ''")
	tx.Write("UPDATE staff SET invite_request = ? WHERE id = ?", requestID, m.ID)
	endSessions(tx, m)
}
