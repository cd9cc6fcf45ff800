// Package demo runs Paydesk on a database of its own, against the sandbox, with a few days of sample orders.
package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"paydesk/internal/app"
	"paydesk/internal/authz"
	"paydesk/internal/config"
	"paydesk/internal/postgres"
	"paydesk/internal/postgres/embedded"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

// state is what the first run made. Its file is written last, so a run that was cut short is redone.
type state struct {
	Password string
	APIKey   string
	Examples []example
}

type example struct{ OrderNo, Story string }

var people = []struct {
	email string
	role  authz.Role
}{
	{"agent@example.com", authz.Agent}, {"lead@example.com", authz.Lead}, {"lead2@example.com", authz.Lead},
	{"auditor@example.com", authz.Auditor}, {"admin@example.com", authz.Admin},
}

// Run serves the demo until ctx ends. Of the settings it reads only the listen address, the zone and
// the data folder, in which it keeps to a folder of its own: it cannot reach a real database or provider.
func Run(ctx context.Context, settings config.Config, out, progress io.Writer) (err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Listen)
	if err != nil {
		return fmt.Errorf("CONSOLE_LISTEN: %w", err)
	}
	defer func() { _ = listener.Close() }()
	address := *listener.Addr().(*net.TCPAddr)
	if !address.IP.IsLoopback() && !address.IP.IsUnspecified() {
		return errors.New("the demo listens on loopback only: set CONSOLE_LISTEN to 127.0.0.1 or 0.0.0.0 and a port")
	}
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	dir := filepath.Join(settings.DataDir, "demo")
	if err := embedded.PrepareFolder(settings.DataDir); err != nil {
		return err
	}
	// The rate is high, so that three days of history are made in seconds.
	own := config.Config{DataDir: dir, KeyDir: filepath.Join(dir, "keys"), Zone: settings.Zone, PublicURL: "http://" + address.String(), ProviderRate: 1000}

	_, _ = fmt.Fprintln(progress, "Starting PostgreSQL in", dir)
	server, err := embedded.Start(ctx, dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if server.Joined() {
		return fmt.Errorf("another program is using the demo's database in %s", dir)
	}
	own.DatabaseURL = server.URL

	var made state
	if saved, err := os.ReadFile(filepath.Join(dir, "demo.json")); err != nil || json.Unmarshal(saved, &made) != nil {
		if err := wipe(ctx, own); err != nil {
			return err
		}
	}
	return app.WithDatabase(ctx, own, func(db *postgres.DB) error { return serve(ctx, db, listener, own, made, out, progress) })
}

// wipe clears what an interrupted first run left. It refuses a database that holds anyone but the demo's people.
func wipe(ctx context.Context, own config.Config) error {
	return app.WithDatabase(ctx, own, func(db *postgres.DB) error {
		var foreign bool
		if err := db.Read(ctx, &foreign, `SELECT to_json(EXISTS (SELECT FROM staff WHERE email NOT LIKE '%@example.com')
			OR EXISTS (SELECT FROM api_keys WHERE name <> 'demo shop'))`); err != nil {
			return err
		}
		if foreign {
			return fmt.Errorf("%s holds a database that the demo did not make: set CONSOLE_DATA_DIR to another folder", own.DataDir)
		}
		_, err := db.Long.ExecContext(ctx, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
		return err
	})
}

func serve(ctx context.Context, db *postgres.DB, listener net.Listener, own config.Config, made state, out, progress io.Writer) (err error) {
	keys, err := sandbox.NewKeys(own.DataDir)
	if err != nil {
		return fmt.Errorf("make the sandbox's keys: %w", err)
	}
	r, err := rig.Start(ctx, db, listener, keys, app.Parts{Config: own})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Stop()) }()
	for name, keepIn := range map[string]func(io.ReadWriter){"alipay": r.Alipay.KeepIn, "subscriptions": r.Alipay.KeepSubscriptionsIn, "swedbank": r.Swedbank.KeepIn} {
		journal, err := os.OpenFile(filepath.Join(own.DataDir, "sandbox-"+name+".jsonl"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		defer func() { _ = journal.Close() }()
		keepIn(journal)
	}

	if made.Password == "" {
		_, _ = fmt.Fprintln(progress, "Making three days of sample orders through the API and the sandbox")
		made.Password = strings.ToLower(rand.Text()[:12])
		if made.Examples, err = seed(ctx, r, made.Password); err != nil {
			return fmt.Errorf("make the sample orders: %w", err)
		}
		made.APIKey = r.APIKey
		if err := os.WriteFile(filepath.Join(own.DataDir, "demo.json"), []byte(postgres.JSON(made)), 0o600); err != nil {
			return err
		}
	}
	r.APIKey = made.APIKey
	mountStorefront(r)
	if err := announce(out, r, made, own.DataDir); err != nil {
		return err
	}
	return r.Jobs.Run(ctx)
}

func announce(out io.Writer, r *rig.Rig, made state, dir string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "\nPaydesk demo is ready. Log in at %s/login\n\n", r.URL)
	for _, p := range people {
		fmt.Fprintf(&text, "  %s\t%s\tpassword %s\n", p.role, p.email, made.Password)
	}
	text.WriteString("\nPaste a number into the search box. This is how each began:\n\n")
	for _, e := range made.Examples {
		fmt.Fprintf(&text, "  %s\t%s\n", e.OrderNo, e.Story)
	}
	fmt.Fprintf(&text, "\n  Buy something, and choose what goes wrong\t%s/shop\n  All the sandbox's switches\t%s\n  API key\t%s\n  Check the promises\tCONSOLE_DATA_DIR=%s console check\n",
		r.SandboxURL, r.SandboxURL, made.APIKey, dir)
	fmt.Fprintf(&text, "\nCtrl-C stops it. Delete %s to start afresh.\n", dir)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, text.String())
	return errors.Join(err, table.Flush())
}
