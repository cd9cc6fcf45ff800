package staff

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/segmentio/encoding/json"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/postgres"
	"paydesk/internal/webhook"
)

const (
	sessionKey = "session"
	// halfLifetime is how long a login may stand without its second step.
	halfLifetime = 10 * time.Minute
)

// Session is who is logged in, read afresh on every request.
type Session struct {
	Member
	TokenHash string `json:"token_hash"`
	// Factor is set if a second factor was shown. SinceVerified is the seconds since they last showed who they are.
	Factor        bool      `json:"factor"`
	SinceVerified float64   `json:"since_verified"`
	ExpiresAt     time.Time `json:"expires_at"`
	// Waiting counts other people's pending requests, up to 99.
	Waiting int    `json:"waiting"`
	Views   []View `json:"views"`
	// Alerts are those that are firing.
	Alerts []webhook.Alert `json:"alerts"`
}

// Sessions are scs sessions in PostgreSQL.
type Sessions struct {
	*scs.SessionManager
	*Directory
}

// NewSessions sets up the cookie and the store.
func NewSessions(d *Directory, secure bool) *Sessions {
	manager := scs.New()
	manager.Store, manager.Codec = store{d.db, d.policy.Idle}, codec{}
	manager.Lifetime, manager.HashTokenInStore = d.policy.Lifetime, true
	manager.Cookie.Name, manager.Cookie.Secure, manager.Cookie.SameSite = "paydesk_session", secure, http.SameSiteLaxMode
	return &Sessions{SessionManager: manager, Directory: d}
}

// Begin starts a session, under a new token. One that replaces another ends when that would have.
func (s *Sessions) Begin(ctx context.Context, session Session) error {
	if err := s.RenewToken(ctx); err != nil {
		return fmt.Errorf("renew the session: %w", err)
	}
	if s.Next(session) != Complete {
		s.SetDeadline(ctx, time.Now().Add(min(halfLifetime, s.Lifetime)))
	} else if !session.ExpiresAt.IsZero() {
		s.SetDeadline(ctx, session.ExpiresAt)
	}
	s.Put(ctx, sessionKey, session)
	return nil
}

// Current gives the request's session; it is zero if there is none.
func (s *Sessions) Current(ctx context.Context) Session {
	session, ok := s.Get(ctx, sessionKey).(Session)
	session.Fresh = ok && session.SinceVerified < s.policy.FreshFor.Seconds()
	return session
}

// End logs the actor out.
func (s *Sessions) End(ctx context.Context, actor authz.Actor) error {
	if err := s.Destroy(ctx); err != nil {
		return fmt.Errorf("end the session: %w", err)
	}
	return audit.Log(ctx, s.db, actor, audit.Entry{Action: audit.Logout})
}

// codec carries one Session. The store keeps only its owner and how they came in, and joins the rest in when it is found.
type codec struct{}

func (codec) Encode(_ time.Time, values map[string]any) ([]byte, error) {
	return json.Marshal(values[sessionKey])
}

func (codec) Decode(data []byte) (time.Time, map[string]any, error) {
	var session Session
	err := json.Unmarshal(data, &session)
	return session.ExpiresAt, map[string]any{sessionKey: session}, err
}

type store struct {
	db   *postgres.DB
	idle time.Duration
}

func (s store) FindCtx(ctx context.Context, token string) ([]byte, bool, error) {
	var data json.RawMessage
	err := s.db.ReadShared(ctx, &data, "SELECT read_login(?, make_interval(secs => ?))", token, s.idle.Seconds())
	if errors.Is(err, postgres.ErrNotFound) {
		return nil, false, nil
	}
	return data, err == nil, err
}

// CommitCtx never changes a row, so a request in flight cannot undo a logout.
func (s store) CommitCtx(ctx context.Context, token string, data []byte, expiry time.Time) error {
	var session Session
	if err := json.Unmarshal(data, &session); err != nil {
		return err
	}
	_, err := s.db.ExecContext(ctx, `INSERT INTO sessions (token_hash, staff_id, epoch, factor, verified_at, expires_at)
		VALUES (?, ?, ?, ?, now() - make_interval(secs => ?), ?) ON CONFLICT DO NOTHING`, token, session.ID, session.Epoch, session.Factor, session.SinceVerified, expiry)
	return err
}

func (s store) DeleteCtx(ctx context.Context, token string) error {
	_, err := s.db.ExecContext(ctx, "UPDATE sessions SET revoked = true WHERE token_hash = ?", token)
	return err
}

// scs requires the three methods below, and calls those above.

func (s store) Find(token string) ([]byte, bool, error) {
	return s.FindCtx(context.Background(), token)
}
func (s store) Delete(token string) error { return s.DeleteCtx(context.Background(), token) }
func (s store) Commit(token string, data []byte, expiry time.Time) error {
	return s.CommitCtx(context.Background(), token, data, expiry)
}
