// Package embedded runs a private PostgreSQL that keeps its data in a folder and stops with this process.
package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"

	"paydesk/internal/postgres"
)

const name = "paydesk"

// Server is a running database.
type Server struct {
	URL string
	// owned is nil when another process started the server.
	owned *embeddedpostgres.EmbeddedPostgres
}

// Start runs the database in dir, creating it on first use. If another process already runs it, as
// when a command is given beside `serve`, Start joins that one. Settings are PostgreSQL's own.
func Start(ctx context.Context, dir string, settings map[string]string) (*Server, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := PrepareFolder(dir); err != nil {
		return nil, err
	}
	password, err := loadPassword(filepath.Join(dir, "postgres.password"))
	if err != nil {
		return nil, fmt.Errorf("keep the database password: %w", err)
	}
	data := filepath.Join(dir, "postgres")
	if running, ok := join(ctx, data, password); ok {
		return running, nil
	}

	config := embeddedpostgres.DefaultConfig().
		Username(name).Password(password).Database("postgres").Port(0).
		Storage(embeddedpostgres.Storage{DataDir: data, WorkDir: filepath.Join(dir, "run")}).
		Hooks(embeddedpostgres.Hooks{Ready: []embeddedpostgres.Hook{removeLeftovers}}).
		Supervisor(findSupervisor(ctx)).StartParameters(settings).StartTimeout(5 * time.Minute).Logger(io.Discard)
	config = withBinaries(ctx, config, data)
	if os.Geteuid() == 0 {
		account, err := unprivileged(dir)
		if err != nil {
			return nil, err
		}
		config = config.RunAs(account)
	}

	// A signal may cut the start short, but a started server must outlive our own graceful shutdown.
	lifetime, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, abandon)()
	server := embeddedpostgres.NewDatabase(config)
	if err := server.StartContext(lifetime); err != nil {
		return nil, fmt.Errorf("start the embedded PostgreSQL in %s: %w", dir, err)
	}
	return &Server{URL: server.ConnectionURL(), owned: server}, nil
}

// Joined reports whether another process runs the server.
func (s *Server) Joined() bool { return s.owned == nil }

// Stop shuts the server down, unless another process started it.
func (s *Server) Stop() error {
	if s.Joined() {
		return nil
	}
	return s.owned.Close()
}

func loadPassword(path string) (string, error) {
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		saved = []byte(rand.Text())
		err = os.WriteFile(path, saved, 0o600)
	}
	return string(saved), err
}

func join(ctx context.Context, data, password string) (*Server, bool) {
	const portLine = 3
	status, _ := os.ReadFile(filepath.Join(data, "postmaster.pid"))
	lines := strings.Split(string(status), "\n")
	if len(lines) <= portLine {
		return nil, false
	}
	address := url.URL{Scheme: "postgres", User: url.UserPassword(name, password), Host: "127.0.0.1:" + lines[portLine], Path: "postgres"}
	db, err := postgres.Open(ctx, address.String())
	if err != nil {
		return nil, false
	}
	return &Server{URL: address.String()}, db.Close() == nil
}

// removeLeftovers deletes the work folders of runs that were killed; each holds a copy of the binaries.
func removeLeftovers(_ context.Context, info embeddedpostgres.InstanceInfo) (func(context.Context) error, error) {
	folders, err := filepath.Glob(filepath.Join(filepath.Dir(info.WorkDir), "embedded-postgres-*"))
	for _, folder := range folders {
		if folder != info.WorkDir {
			err = errors.Join(err, os.RemoveAll(folder))
		}
	}
	return nil, err
}
