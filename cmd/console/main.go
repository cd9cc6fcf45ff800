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

const description = `Try it:         console demo
Run it:         console staff add --email you@example.com --role admin --password-stdin
                console serve

Settings come from the environment. Most installations need these, and a provider's:
   CONSOLE_DATABASE_URL   postgres://user:password@host/database (default: an embedded database)
   CONSOLE_PUBLIC_URL     the address that browsers and providers use
   CONSOLE_LISTEN         default 127.0.0.1:8080
   CONSOLE_KEY_DIR        the two keys that all servers share
docs/configuration.md lists them all, and docs/operations.md covers going live.`

// version is the tag or commit that Go stamped into the binary.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version + " " + build.GoVersion
	}
	return "unknown"
}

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
		Description: description,
		Version:     version(),
		Commands:    []*cli.Command{demoCommand, serveCommand, workCommand, migrateCommand, staffCommand, apikeyCommand, messagesCommand, ordersCommand, importCommand, reconcileCommand, checkCommand, auditCommand},
	}
	_ = root.Walk(func(command *cli.Command) error {
		if command.Action == nil {
			command.Action = helpOrUnknown
		}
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

func helpOrUnknown(_ context.Context, command *cli.Command) error {
	if command.Args().Present() {
		return fmt.Errorf("there is no command %q; see %s --help", command.Args().First(), command.FullName())
	}
	if command.Root() == command {
		return cli.ShowRootCommandHelp(command)
	}
	return cli.ShowSubcommandHelp(command)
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
