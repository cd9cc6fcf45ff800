package staff

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"time"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/fault"
	"paydesk/internal/postgres"
)

// Passwords are counted by where they come from, never by account alone, so a stranger cannot lock a person
// out. Codes are counted by account: only someone who has the password gets to try one.
const (
	throttleWindow     = 15 * time.Minute
	attemptsPerAccount = 5
	attemptsPerAddress = 100
)

type counter struct {
	key   string
	limit int
}

// Client is where an attempt to log in comes from.
type Client struct {
	Address string
	// Device is the mark that the browser was given at an earlier login, if any.
	Device string
}

// MarkDevice makes the mark for a browser in which a person has logged in.
func (d *Directory) MarkDevice(email string) string {
	return d.keys.Encrypt("device "+email, rand.Text())
}

// counters gives a marked browser a count of its own, which a stranger at the same address cannot use up.
func (d *Directory) counters(email string, from Client) []counter {
	if device, known := d.keys.Decrypt("device "+email, from.Device); known {
		return []counter{{"device " + device, attemptsPerAccount}}
	}
	source := from.Address
	if address, err := netip.ParseAddr(source); err == nil && address.Is6() {
		source = netip.PrefixFrom(address, 64).Masked().String() // One client has a whole /64.
	}
	// Hashed, since what was typed may be a password in the wrong box.
	return []counter{{source, attemptsPerAddress}, {source + " " + digest(email), attemptsPerAccount}}
}

// attempt runs check unless a counter is over its limit, and logs a refusal. It counts first, so that guesses
// sent together cannot all get in under the limit. Success clears the last counter, and is not held against the others.
func (d *Directory) attempt(ctx context.Context, who authz.Actor, action string, counters []counter, wrong *fault.Error, check func() (bool, error)) error {
	now, entry := d.db.Now(), audit.Entry{Action: action}
	for _, c := range counters {
		var attempts int
		err := d.db.Read(ctx, &attempts, `INSERT INTO login_attempts AS a VALUES (?0, 1, ?1) ON CONFLICT (key) DO UPDATE
			SET attempts = CASE WHEN a.since < ?2 THEN 1 ELSE a.attempts + 1 END, since = CASE WHEN a.since < ?2 THEN ?1 ELSE a.since END
			RETURNING to_json(attempts)`, c.key, now, now.Add(-throttleWindow))
		switch throttled := fault.New(fault.Throttled, "throttled", int(throttleWindow.Minutes())); {
		case err != nil:
			return fmt.Errorf("count an attempt: %w", err)
		case attempts == c.limit+1:
			return audit.Refuse(ctx, d.db, who, entry, throttled)
		case attempts > c.limit:
			return throttled
		}
	}
	if right, err := check(); err != nil {
		return err
	} else if !right {
		return audit.Refuse(ctx, d.db, who, entry, wrong)
	}
	_, err := d.db.ExecContext(ctx, "UPDATE login_attempts SET attempts = attempts - 1 WHERE key = ?; DELETE FROM login_attempts WHERE key = ?",
		counters[0].key, counters[len(counters)-1].key)
	return err
}

// Purge drops login attempts and sessions that can no longer matter.
func Purge(ctx context.Context, db *postgres.DB) error {
	_, err := db.ExecContext(ctx, "DELETE FROM login_attempts WHERE since < ?; DELETE FROM sessions WHERE expires_at < ?",
		db.Now().Add(-throttleWindow), time.Now().Add(-time.Hour))
	return err
}
