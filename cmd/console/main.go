// Command console is Paydesk: the server, the workers, the demo and the operator's tools.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v3"

	"paydesk/internal/app"
	"paydesk/internal/config"
	"paydesk/internal/postgres"
)

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300) // The heap is a few megabytes, so the default collects many times a second.
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	root := &cli.Command{
		Name:        "console",
		Usage:       "Paydesk, the support back-office for payment orders",
		Description: "Settings come from CONSOLE_ variables; docs/configuration.md lists them.",
		Commands:    []*cli.Command{demoCommand, serveCommand, workCommand, migrateCommand, staffCommand, apikeyCommand, messagesCommand, ordersCommand, importCommand, reconcileCommand, checkCommand, auditCommand},
	}
	_ = root.Walk(func(command *cli.Command) error {
		// The library would print the whole help, and to standard output.
		command.OnUsageError = func(_ context.Context, command *cli.Command, err error, _ bool) error {
			return fmt.Errorf("%w; see %s --help", err, command.FullName())
		}
		return nil
	})
	if err := root.Run(ctx, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "console:", err)
		os.Exit(1)
	}
}

func logAt(level slog.Level) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})))
}

func withSettings(action func(context.Context, *cli.Command, config.Config) error) cli.ActionFunc {
	return func(ctx context.Context, command *cli.Command) error {
		if command.ArgsUsage != "" && command.NArg() != 1 {
			return fmt.Errorf("name one %s; see %s --help", command.ArgsUsage, command.FullName())
		}
		if command.ArgsUsage == "" && command.Args().Present() {
			return fmt.Errorf("%s does not take %q", command.FullName(), command.Args().First())
		}
		settings, err := config.Load()
		if err != nil {
			return err
		}
		logAt(settings.LogLevel)
		return action(ctx, command, settings)
	}
}

// call is one run of a command that needs the database.
type call struct {
	*cli.Command
	settings config.Config
	db       *postgres.DB
}

func withDatabase(action func(context.Context, call) error) cli.ActionFunc {
	return withSettings(func(ctx context.Context, command *cli.Command, settings config.Config) error {
		return app.WithDatabase(ctx, settings, func(db *postgres.DB) error { return action(ctx, call{command, settings, db}) })
	})
}
