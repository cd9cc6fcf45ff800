package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"paydesk/internal/audit"
	"paydesk/internal/authz"
	"paydesk/internal/check"
	"paydesk/internal/notify"
)

var checkCommand = &cli.Command{
	Name:  "check",
	Usage: "test the five promises; exit 1 and list each breach if they do not hold",
	Action: withDatabase(func(ctx context.Context, c call) error {
		breaches := 0
		err := check.Run(ctx, c.db, func(breach check.Breach) {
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

var auditCommand = &cli.Command{
	Name:  "audit",
	Usage: "work with the audit log",
	Commands: []*cli.Command{{
		Name:  "export",
		Usage: "write the log, oldest first",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Value: "csv", Usage: "csv"},
			&cli.StringFlag{Name: "from", Usage: "first day, as 2027-03-31, in CONSOLE_TIME_ZONE"},
			&cli.StringFlag{Name: "to", Usage: "last day, included"},
			&cli.StringFlag{Name: "output", Usage: "a file, in place of standard output"},
		},
		Action: withDatabase(func(ctx context.Context, c call) error {
			if c.String("format") != "csv" {
				return fmt.Errorf("--format must be csv, not %q", c.String("format"))
			}
			return writeWhole(c.String("output"), func(out io.Writer) error {
				return audit.ExportCSV(ctx, c.db, authz.Operator, audit.Filter{From: c.String("from"), To: c.String("to")}, c.settings.Zone, out)
			})
		}),
	}},
}

// writeWhole gives the file its name only once it is complete. With no path, it writes to standard output.
func writeWhole(path string, write func(io.Writer) error) error {
	if path == "" {
		return write(os.Stdout)
	}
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
