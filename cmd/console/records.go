package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v3"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/check"
	"paydesk/internal/export"
	"paydesk/internal/keys"
	"paydesk/internal/notify"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/search"
	"paydesk/internal/transition"
)

var checkCommand = &cli.Command{
	Name:  "check",
	Usage: "test the five promises; exit 1 and list each breach if they do not hold",
	Action: withDatabase(func(ctx context.Context, c call) error {
		publicKey, err := keys.PublicKeyIn(c.settings.KeyDir)
		if err != nil {
			return err
		}
		if publicKey == "" {
			slog.Warn("there is no audit key here, so the log is verified with the key that the database names", "folder", c.settings.KeyDir)
		}
		breaches := 0
		err = check.Run(ctx, c.db, publicKey, func(breach check.Breach) {
			breaches++
			fmt.Println(breach)
		})
		if err != nil {
			return err
		}
		if breaches > 0 {
			return fmt.Errorf("breaches found: %d", breaches)
		}
		var orders int
		if err := c.db.Long.QueryRowContext(ctx, "SELECT count(*) FROM orders").Scan(&orders); err != nil {
			return err
		}
		fmt.Println("orders checked:", orders)
		for i, promise := range check.Promises {
			fmt.Printf("promise %d holds: %s\n", i+1, promise)
		}
		return nil
	}),
}

var messagesCommand = &cli.Command{
	Name:  "messages",
	Usage: "work with webhook events and e-mail",
	Commands: []*cli.Command{{
		Name:  "retry",
		Usage: "send again, under the same ids, all that ran out of attempts",
		Action: withDatabase(func(ctx context.Context, c call) error {
			count, err := notify.RetryFailed(ctx, c.db)
			if err == nil {
				fmt.Println("messages queued again:", count)
			}
			return err
		}),
	}},
}

var ordersCommand = &cli.Command{
	Name:  "orders",
	Usage: "work with orders",
	Commands: []*cli.Command{{
		Name:  "export",
		Usage: "write orders, oldest first, by the day that they were made",
		Flags: exportFlags(&cli.StringFlag{Name: "state", Usage: "only this state, such as paid"}, &cli.StringFlag{Name: "user", Usage: "only this user ID"}),
		Action: withDatabase(func(ctx context.Context, c call) error {
			filter := search.Filter{From: c.String("from"), To: c.String("to"), State: order.State(c.String("state")), UserID: c.String("user")}
			return c.export(func(format export.Format, out io.Writer) error {
				return search.Export(ctx, c.db, authz.Operator, filter, c.settings.Zone, format, out)
			})
		}),
	}, {
		Name:  "erase-buyer",
		Usage: "erase a user's e-mail, phone and payer account from all their orders",
		Flags: []cli.Flag{&cli.StringFlag{Name: "user", Required: true, Usage: "the user ID"}},
		Action: withDatabase(func(ctx context.Context, c call) error {
			return c.db.InTx(ctx, func(tx *postgres.Tx) error {
				audit.Record(tx, authz.Operator, audit.Entry{Action: audit.EraseBuyer, Target: c.String("user")})
				return transition.EraseBuyer(ctx, tx, c.String("user"))
			})
		}),
	}},
}

func exportFlags(more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "format", Value: "csv", Usage: "csv, xlsx or jsonl"},
		&cli.StringFlag{Name: "from", Usage: "first day, as 2027-03-31, in CONSOLE_TIME_ZONE"},
		&cli.StringFlag{Name: "to", Usage: "last day, included"},
		&cli.StringFlag{Name: "output", Usage: "a file, in place of standard output"},
	}, more...)
}

// export writes where the flags say. Without --format, the file's extension decides.
func (c call) export(write func(export.Format, io.Writer) error) error {
	path, format := c.String("output"), export.Format(strings.ToLower(c.String("format")))
	if named := export.Format(strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))); !c.IsSet("format") && named.Check() == nil {
		format = named
	}
	if path != "" {
		return writeWhole(path, func(out io.Writer) error { return write(format, out) })
	}
	out := &watched{Writer: os.Stdout}
	err := write(format, out)
	if err != nil && out.begun {
		fmt.Println("\nINCOMPLETE: the export broke off here") // For a reader who never sees the exit status.
	}
	return err
}

type watched struct {
	io.Writer
	begun bool
}

func (w *watched) Write(p []byte) (int, error) {
	w.begun = true
	return w.Writer.Write(p)
}

// writeWhole gives the file its name only once it is complete.
func writeWhole(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err := cmp.Or(write(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
