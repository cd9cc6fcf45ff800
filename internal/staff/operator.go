package staff

import (
	"cmp"
	"context"
	"slices"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// What the command line does needs no approval. It is the way in for the first people, and when nobody else is left.

// Add creates an account.
func (d *Directory) Add(ctx context.Context, email string, role authz.Role, password string) error {
	email = Normalise(email)
	if !slices.Contains(authz.Roles, role) {
		return fault.Field("role", "one_of", "agent, lead, auditor, admin")
	}
	hash, err := d.hash(password)
	if err := cmp.Or(fault.Email("email", email), err); err != nil {
		return err
	}
	return d.operate(ctx, audit.AddStaff, email, func(tx *postgres.Tx, m *Member) error {
		if m != nil {
			return fault.New(fault.Conflict, "staff_exists", email)
		}
		tx.Write("INSERT INTO staff (email, role, password_hash, created_at) VALUES (?, ?, ?, ?)", email, role, hash, tx.Now)
		return nil
	})
}

// Disable ends a person's access from their next request on.
func (d *Directory) Disable(ctx context.Context, email string) error {
	return d.operateOn(ctx, audit.DisableStaff, email, func(tx *postgres.Tx, m *Member) error {
		last, err := IsLastAdmin(ctx, tx, m)
		if last {
			return fault.New(fault.Conflict, "result.last_admin")
		}
		Disable(tx, m)
		return err
	})
}

// ResetFactor has a person set up a second factor anew.
func (d *Directory) ResetFactor(ctx context.Context, email string) error {
	return d.operateOn(ctx, audit.ResetFactor, email, func(tx *postgres.Tx, m *Member) error {
		ResetFactor(tx, m)
		return nil
	})
}

// ResetPassword gives a person a new password.
func (d *Directory) ResetPassword(ctx context.Context, email, password string) error {
	hash, err := d.hash(password)
	if err != nil {
		return err
	}
	return d.operateOn(ctx, audit.ResetPassword, email, func(tx *postgres.Tx, m *Member) error {
		setPassword(tx, m, hash)
		return nil
	})
}

func (d *Directory) operateOn(ctx context.Context, action, email string, work func(*postgres.Tx, *Member) error) error {
	return d.operate(ctx, action, email, func(tx *postgres.Tx, m *Member) error {
		if m == nil {
			return fault.New(fault.NotFound, "no_staff", Normalise(email))
		}
		return work(tx, m)
	})
}

// operate gives work the member, or nil, and logs how it leaves them.
func (d *Directory) operate(ctx context.Context, action, email string, work func(*postgres.Tx, *Member) error) error {
	return d.db.InTx(ctx, func(tx *postgres.Tx) error {
		LockSettings(tx)
		before, err := Find(ctx, tx, email)
		if err == nil {
			err = work(tx, before)
		}
		if err != nil {
			return err
		}
		after, err := Find(ctx, tx, email)
		if err != nil {
			return err
		}
		entry := audit.Entry{Action: action, Target: after.Email, After: after.State()}
		if before != nil {
			entry.Before = before.State()
		}
		audit.Record(tx, authz.Operator, entry)
		return nil
	})
}
