package staff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/alexedwards/scs/v2"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/postgres"
)

const (
	sessionLifetime = 12 * time.Hour
	sessionKey      = "session"
)

// Session is who is logged in, read afresh on every request.
type Session struct {
	Member
	ExpiresAt time.Time `json:"expires_at"`
	// Waiting counts other people's pending requests, up to 99.
	Waiting int    `json:"waiting"`
	Views   []View `json:"views"`
}

// Sessions are scs sessions in PostgreSQL.
type Sessions struct {
	*scs.SessionManager
	db *postgres.DB
}

// NewSessions sets up the cookie and the store.
func NewSessions(db *postgres.DB, secure bool) *Sessions {
	manager := scs.New()
	manager.Store, manager.Codec = store{db}, codec{}
	manager.Lifetime, manager.HashTokenInStore = sessionLifetime, true
	manager.Cookie.Name, manager.Cookie.Secure, manager.Cookie.SameSite = "paydesk_session", secure, http.SameSiteLaxMode
	return &Sessions{SessionManager: manager, db: db}
}

// Begin logs the actor in, under a new token.
func (s *Sessions) Begin(ctx context.Context, actor authz.Actor) error {
	if err := s.RenewToken(ctx); err != nil {
		return fmt.Errorf("renew the session: %w", err)
	}
	s.Put(ctx, sessionKey, Session{Member: Member{Actor: actor}})
	return nil
}

// Current gives the request's session, if someone is logged in.
func (s *Sessions) Current(ctx context.Context) (Session, bool) {
	session, ok := s.Get(ctx, sessionKey).(Session)
	return session, ok
}

// End logs the actor out.
func (s *Sessions) End(ctx context.Context, actor authz.Actor) error {
	if err := s.Destroy(ctx); err != nil {
		return fmt.Errorf("end the session: %w", err)
	}
	return audit.Log(ctx, s.db, actor, audit.Entry{Action: audit.Logout})
}

// codec carries one Session. The store keeps only its owner, and joins the rest in when it is found.
type codec struct{}

func (codec) Encode(_ time.Time, values map[string]any) ([]byte, error) {
	return json.Marshal(values[sessionKey])
}

func (codec) Decode(data []byte) (time.Time, map[string]any, error) {
	var session Session
	err := json.Unmarshal(data, &session)
	return session.ExpiresAt, map[string]any{sessionKey: session}, err
}

type store struct{ db *postgres.DB }

func (s store) FindCtx(ctx context.Context, token string) ([]byte, bool, error) {
	var data json.RawMessage
	err := s.db.Read(ctx, &data, "SELECT read_login(?, now())", token)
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
	_, err := s.db.ExecContext(ctx, "INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT DO NOTHING", token, session.ID, expiry)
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
