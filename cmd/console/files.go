package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v3"

	"paydesk/internal/app"
	"paydesk/internal/authz"
	"paydesk/internal/config"
	"paydesk/internal/i18n"
	"paydesk/internal/importer"
	"paydesk/internal/order"
	"paydesk/internal/postgres"
	"paydesk/internal/reconcile"
)

// withServices is for a command that reads a file and may call providers.
func withServices(action func(context.Context, *cli.Command, config.Config, *app.App) error) cli.ActionFunc {
	return withSettings(func(ctx context.Context, command *cli.Command, settings config.Config) error {
		if _, err := os.Stat(command.Args().First()); err != nil {
			return err
		}
		parts, err := app.Load(settings)
		if err != nil {
			return err
		}
		return withParts(ctx, parts, func(paydesk *app.App) error { return action(ctx, command, settings, paydesk) })
	})
}

var importCommand = &cli.Command{
	Name:      "import",
	Usage:     "load another system's orders from CSV or XLSX: all of them, or none",
	ArgsUsage: "FILE",
	Flags: []cli.Flag{
		&cli.BoolFlag{Name: "dry-run", Usage: "check the file and say what would be imported"},
		&cli.BoolFlag{Name: "deliver", Usage: "have Paydesk deliver the unpaid orders once they are paid; stop the old system from doing so first"},
		&cli.StringFlag{Name: "timezone", Usage: "of times that name none (default: CONSOLE_TIME_ZONE)"},
		&cli.StringFlag{Name: "encoding", Value: "utf-8", Usage: "of a CSV file with no byte order mark, such as gbk"},
	},
	Action: withServices(importOrders),
}

func importOrders(ctx context.Context, command *cli.Command, settings config.Config, paydesk *app.App) error {
	zone, err := config.LoadZone(cmp.Or(command.String("timezone"), settings.TimeZone))
	if err != nil {
		return fmt.Errorf("--timezone: %w", err)
	}
	// Reading is about the first fifth of the time, and each of the four later steps another.
	const share = 20
	bar, steps := progressbar.NewOptions(5*share, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("reading"), progressbar.OptionSetPredictTime(false)), 0
	result, err := importer.Run(ctx, paydesk.Jobs.DB, paydesk.Jobs.Transitions, command.Args().First(), importer.Options{
		Zone: zone, Encoding: command.String("encoding"), Deliver: command.Bool("deliver"), DryRun: command.Bool("dry-run"), Origins: app.Origins,
		Progress: func(read float64) {
			if at := int64(read * share); at > bar.State().CurrentNum {
				_ = bar.Set64(at)
			}
		},
		Step: func(name string) {
			steps++
			bar.Describe(name)
			_ = bar.Set(steps * share)
		},
	})
	if err == nil {
		_ = bar.Finish()
	}
	if fmt.Fprintln(os.Stderr); err != nil {
		return err
	}
	var total int
	var byState []string
	for _, state := range order.States {
		if count := result.New[state]; count > 0 {
			total, byState = total+count, append(byState, fmt.Sprintf("\n  %s: %d", state, count))
		}
	}
	verb, unpaid := "imported", "The old system delivers them all; Paydesk only settles their payments."
	if command.Bool("dry-run") {
		verb = "would be imported"
	}
	if command.Bool("deliver") {
		unpaid = "Paydesk delivers the unpaid ones once they are paid."
	}
	fmt.Printf("orders %s: %d%s\nalready here, and left as they are: %d\n", verb, total, strings.Join(byState, ""), result.Present)
	if total > 0 {
		fmt.Printf("Times with no zone were read as %s. %s\n", zone, unpaid)
	}
	if result.Unused != nil {
		fmt.Printf("Columns that were not read: %q\n", result.Unused)
	}
	if result.NoProvider {
		fmt.Println("There is no provider column, so orders in CNY count as Alipay's, and in SEK as Swedbank Pay's.")
	}
	return nil
}

var reconcileCommand = &cli.Command{
	Name:      "reconcile",
	Usage:     "compare a provider's bill with our records, repair what a query confirms, and print the differences",
	ArgsUsage: "FILE",
	Flags:     []cli.Flag{&cli.StringFlag{Name: "provider", Required: true, Usage: "alipay (zip or CSV) or swedbank (XML)"}},
	Action: withServices(func(ctx context.Context, command *cli.Command, _ config.Config, paydesk *app.App) error {
		file, err := os.Open(command.Args().First())
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		// Workers step in only if this command dies.
		bills := paydesk.Jobs.Bills
		result, err := bills.File(ctx, authz.Operator, strings.ToLower(command.String("provider")), file, 10*time.Minute)
		if err == nil {
			err = bills.CheckNow(ctx, result.ID)
		}
		if err != nil {
			return err
		}
		return printBill(ctx, bills, result)
	}),
}

func printBill(ctx context.Context, bills *reconcile.Service, result reconcile.Result) error {
	words, table := i18n.English, tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	line := func(cells ...any) { _, _ = fmt.Fprintf(table, strings.Repeat("%v\t", len(cells)-1)+"%v\n", cells...) }
	for after := (postgres.Cursor{}); ; {
		report, err := bills.Report(ctx, authz.Operator, result.ID, "", after)
		if err != nil {
			return err
		}
		if after.ID == 0 {
			line(words.T("bill.title", words.T("provider."+report.Provider), report.Days()))
			if result.Repeat {
				line(words.T("bill.repeat"))
			}
			if report.Held != "" {
				line(words.T("bill_held." + report.Held))
			}
			line("", "payments", "", "refunds", "")
			for _, class := range reconcile.Classes {
				payments, refunds := report.Sum(class, false), report.Sum(class, true)
				line(strings.ToLower(words.T("class."+class)), payments.Count, words.Sums(payments.Money), refunds.Count, words.Sums(refunds.Money))
			}
			if others := report.Count("other_methods"); others > 0 {
				line(words.T("bill.others", others))
			}
			if len(report.Rows) > 0 {
				line("")
				line("difference", "order", "payment", "trade", "refund", "theirs", "ours", "outcome")
			}
		}
		for _, d := range report.Rows {
			line(d.Class, cmp.Or(d.OrderNo, "-"), d.PaymentNo, cmp.Or(d.TradeNo, "-"), cmp.Or(d.RefundNo, "-"), cmp.Or(d.Shown(d.Theirs), "-"), cmp.Or(d.Shown(d.Ours), "-"), words.T("finding."+d.State))
		}
		if after = postgres.ParseCursor(report.Next); report.Next == "" {
			return table.Flush()
		}
	}
}
