package staff

import (
	"cmp"
	"context"
	"errors"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
	"paydesk/internal/sso"
)

// Step is what a login still lacks.
type Step string

// The steps. They are also the last segments of their pages' paths.
const (
	Complete  Step = ""
	GiveCode  Step = "code"
	AddFactor Step = "enrol"
)

// Next is what the session must do before it may do anything else.
func (d *Directory) Next(s Session) Step {
	switch {
	case s.Factor:
		return Complete
	case s.HasFactor:
		return GiveCode
	case d.policy.Require2FA:
		return AddFactor
	}
	return Complete
}

// stranger stands for an address that has no account. What was typed stays out of the log.
func stranger(address string) *Member {
	return &Member{Actor: authz.Actor{Email: "unknown", Address: address}}
}

// Login checks a password. It gives the same Unauthenticated fault whatever was wrong, or a Throttled one.
func (d *Directory) Login(ctx context.Context, email, password string, from Client) (Session, error) {
	m, err := Find(ctx, d.db, email)
	if err != nil {
		return Session{}, err
	}
	m = cmp.Or(m, stranger(from.Address))
	m.Address = from.Address
	err = d.attempt(ctx, m.Actor, audit.Login, d.counters(Normalise(email), from), fault.New(fault.Unauthenticated, "login"), func() (bool, error) {
		right, err := d.passwordIs(ctx, m.ID, password)
		return right && !m.Disabled, err
	})
	if err != nil {
		return Session{}, err
	}
	return d.admit(ctx, Session{Member: *m}, "password")
}

// LoginBySSO admits the member whom the provider vouches for. It makes no account, and from the first login
// on it takes only the same subject, so an address that is given to someone else does not carry the account with it.
// A person whose only second factor is the provider's loses their password, which would otherwise be a way round it.
func (d *Directory) LoginBySSO(ctx context.Context, who sso.Identity, address string) (Session, error) {
	m, err := Find(ctx, d.db, who.Email)
	if err != nil {
		return Session{}, err
	}
	m = cmp.Or(m, stranger(address))
	m.Address = address
	err = d.db.Read(ctx, new(int64), `UPDATE staff SET sso_subject = ?0, invite_request = 0, invite_hash = NULL,
		password_hash = CASE WHEN ?3 AND totp_secret = '' THEN '' ELSE password_hash END
		WHERE id = ?1 AND epoch = ?2 AND NOT disabled AND sso_subject IN ('', ?0) RETURNING to_json(id)`, who.Subject, m.ID, m.Epoch, who.MultiFactor && d.policy.Require2FA)
	if errors.Is(err, postgres.ErrNotFound) {
		err = audit.Refuse(ctx, d.db, m.Actor, audit.Entry{Action: audit.Login}, fault.New(fault.Unauthenticated, "sso_no_account"))
	}
	if err != nil {
		return Session{}, err
	}
	return d.admit(ctx, Session{Member: *m, Factor: who.MultiFactor, SinceVerified: max(0, time.Since(who.VerifiedAt).Seconds())}, "sso")
}

// LoginByLink sets the password of a one-time link's member, and admits them as if they had typed it.
func (d *Directory) LoginByLink(ctx context.Context, token, password, address string) (Session, error) {
	m, err := d.accept(ctx, token, password, address)
	if err != nil {
		return Session{}, err
	}
	return d.admit(ctx, Session{Member: *m}, "link")
}

// LoginByCode finishes a login with a code from the app, or a recovery code.
func (d *Directory) LoginByCode(ctx context.Context, half Session, code string) (Session, error) {
	how, err := d.tryCode(ctx, half, audit.Login, "code", code)
	if err != nil {
		return Session{}, err
	}
	return d.admit(ctx, Session{Member: half.Member, Factor: true}, how)
}

// admit logs each step of a login. One that is not the last is logged as requested.
func (d *Directory) admit(ctx context.Context, s Session, how string) (Session, error) {
	return s, d.db.InTx(ctx, func(tx *postgres.Tx) error {
		entry := audit.Entry{Action: audit.Login, Outcome: audit.Requested, Message: "how." + how}
		if d.Next(s) == Complete {
			entry.Outcome = audit.Done
			tx.Write("UPDATE staff SET last_login_at = ? WHERE id = ?", tx.Now, s.ID)
		}
		audit.Record(tx, s.Actor, entry)
		return nil
	})
}

// Confirm makes a session fresh again: by a code if the person has a second factor, else by their password.
func (d *Directory) Confirm(ctx context.Context, me Session, proof string) (err error) {
	how := "password"
	if me.HasFactor {
		how, err = d.tryCode(ctx, me, audit.ConfirmIdentity, "proof", proof)
	} else {
		err = d.attempt(ctx, me.Actor, audit.ConfirmIdentity, accountCounter(me), fault.Field("proof", "wrong_password"), func() (bool, error) {
			return d.passwordIs(ctx, me.ID, proof)
		})
	}
	if err != nil {
		return err
	}
	return d.db.InTx(ctx, func(tx *postgres.Tx) error {
		tx.Write("UPDATE sessions SET verified_at = now() WHERE token_hash = ?", me.TokenHash)
		audit.Record(tx, me.Actor, audit.Entry{Action: audit.ConfirmIdentity, Message: "how." + how})
		return nil
	})
}

func accountCounter(s Session) []counter {
	return []counter{{"account " + s.Email, attemptsPerAccount}}
}
