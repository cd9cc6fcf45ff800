package staff

import (
	"context"
	"crypto/rand"
	"encoding/base32"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pquerna/otp"
	"github.com/pquerna/otp/hotp"
	"github.com/pquerna/otp/totp"
	"github.com/uptrace/bun/dialect/pgdialect"
	"golang.org/x/text/unicode/norm"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

const (
	stepSeconds   = 30
	codeDigits    = 6
	recoveryCodes = 10
)

// The purpose binds a secret to its owner, so that it cannot be copied to another row.
func factorPurpose(id int64) string { return fmt.Sprint("second factor ", id) }

var errOtherKey = fault.New(fault.Unavailable, "factor_other_key")

// A recovery code has none of these digits, so one that is typed from paper meant the letter.
var lookalikes = strings.NewReplacer("0", "O", "1", "I", "8", "B")

func plainCode(typed string) string {
	return strings.ToUpper(strings.Join(strings.Fields(strings.ReplaceAll(norm.NFKC.String(typed), "-", " ")), ""))
}

// stepOf finds the time step that a code belongs to: now, or the one on either side. It is 0 for none.
func stepOf(code, secret string, now time.Time) int64 {
	for step := now.Unix()/stepSeconds + 1; step >= now.Unix()/stepSeconds-1; step-- {
		if hotp.Validate(code, uint64(step), secret) {
			return step
		}
	}
	return 0
}

// tryCode uses up a code from the app, or a recovery code, and says which it was. Of two tries with one code, one fails.
func (d *Directory) tryCode(ctx context.Context, s Session, action, field, typed string) (how string, err error) {
	code, how := plainCode(typed), "recovery"
	use, args := "recovery_codes = array_remove(recovery_codes, ?1) WHERE ?1 = ANY (recovery_codes)", []any{s.ID, digest(lookalikes.Replace(code))}
	if len(code) == codeDigits {
		var stored string
		if err := d.db.Read(ctx, &stored, "SELECT to_json(totp_secret) FROM staff WHERE id = ?", s.ID); err != nil {
			return "", err
		}
		secret, readable := d.keys.Decrypt(factorPurpose(s.ID), stored)
		if !readable {
			return "", errOtherKey
		}
		how, use, args = "code", "totp_step = ?1 WHERE totp_step < ?1", []any{s.ID, stepOf(code, secret, d.db.Now())}
	}
	return how, d.attempt(ctx, s.Actor, action, accountCounter(s), fault.Field(field, "wrong_code"), func() (bool, error) {
		err := d.db.Read(ctx, new(int64), "UPDATE staff SET "+use+" AND id = ?0 AND NOT disabled RETURNING to_json(id)", args...)
		if errors.Is(err, postgres.ErrNotFound) {
			return false, nil
		}
		return err == nil, err
	})
}

// Enrolment is the second factor that a session is setting up. It stays the same until that is done.
func (d *Directory) Enrolment(ctx context.Context, s Session) (*otp.Key, error) {
	// A login that still owes a code may not set up another factor in its place.
	s.Fresh = d.Next(s) == AddFactor || (d.Next(s) == Complete && s.Fresh)
	if err := audit.RequireFresh(ctx, d.db, s.Actor, authz.Preferences, audit.Entry{Action: audit.SetFactor}); err != nil {
		return nil, err
	}
	raw := make([]byte, 20)
	_, _ = rand.Read(raw)
	var stored string
	err := d.db.Read(ctx, &stored, "UPDATE sessions SET enrolling = coalesce(nullif(enrolling, ''), ?) WHERE token_hash = ? RETURNING to_json(enrolling)",
		d.keys.Encrypt(factorPurpose(s.ID), base32.StdEncoding.EncodeToString(raw)), s.TokenHash)
	if err != nil {
		return nil, err
	}
	secret, readable := d.keys.Decrypt(factorPurpose(s.ID), stored)
	if raw, _ = base32.StdEncoding.DecodeString(secret); !readable {
		return nil, errOtherKey
	}
	return totp.Generate(totp.GenerateOpts{Issuer: "Paydesk", AccountName: s.Email, Secret: raw})
}

// Enrol makes the enrolment the person's second factor, once a code shows that their app has it. It ends all
// their logins, and gives the one to begin in their place, with recovery codes that cannot be read again.
func (d *Directory) Enrol(ctx context.Context, s Session, typed string) (_ Session, codes []string, err error) {
	key, err := d.Enrolment(ctx, s)
	if err != nil {
		return s, nil, err
	}
	step := stepOf(plainCode(typed), key.Secret(), d.db.Now())
	if step == 0 {
		return s, nil, fault.Field("code", "wrong_code")
	}
	hashes := make([]string, recoveryCodes)
	for i := range hashes {
		code := rand.Text()[:16]
		hashes[i], codes = digest(code), append(codes, code[:4]+"-"+code[4:8]+"-"+code[8:12]+"-"+code[12:])
	}
	err = d.db.InTx(ctx, func(tx *postgres.Tx) error {
		// A login that has shown only a password must not replace a factor that was set up meanwhile.
		err := tx.Read(ctx, new(int64), "UPDATE staff SET totp_secret = ?, totp_step = ?, recovery_codes = ? WHERE id = ? AND epoch = ? RETURNING to_json(id)",
			d.keys.Encrypt(factorPurpose(s.ID), key.Secret()), step, pgdialect.Array(hashes), s.ID, s.Epoch)
		if errors.Is(err, postgres.ErrNotFound) {
			return fault.New(fault.Conflict, "result.setting_changed")
		}
		endSessions(tx, &s.Member)
		audit.Record(tx, s.Actor, audit.Entry{Action: audit.SetFactor, Target: s.Email})
		return err
	})
	if err != nil {
		return s, nil, err
	}
	s, err = d.admit(ctx, Session{Member: s.Member, Factor: true}, "code")
	return s, codes, err
}

// RecoveryCodesLeft counts a person's own unused ones.
func (d *Directory) RecoveryCodesLeft(ctx context.Context, me authz.Actor) (left int, err error) {
	if err := audit.Require(ctx, d.db, me, authz.Preferences, audit.Entry{Action: audit.SetPreferences}); err != nil {
		return 0, err
	}
	err = d.db.Read(ctx, &left, "SELECT to_json(cardinality(recovery_codes)) FROM staff WHERE id = ?", me.ID)
	return left, err
}
