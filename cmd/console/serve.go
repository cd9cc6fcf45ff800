package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/urfave/cli/v3"

	"paydesk/internal/app"
	"paydesk/internal/config"
	"paydesk/internal/demo"
	"paydesk/internal/postgres"
)

var demoCommand = &cli.Command{
	Name:  "demo",
	Usage: "run on a sample database and sandbox providers, and print the logins",
	Action: withSettings(func(ctx context.Context, _ *cli.Command, settings config.Config) error {
		logAt(slog.LevelError)
		return demo.Run(ctx, settings, os.Stdout, os.Stderr)
	}),
}

var serveCommand = &cli.Command{
	Name:  "serve",
	Usage: "apply migrations, then run the web server and the workers",
	Flags: []cli.Flag{&cli.BoolFlag{Name: "no-workers", Usage: "run the web server only"}},
	Action: withSettings(func(ctx context.Context, command *cli.Command, settings config.Config) error {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Listen)
		if err != nil {
			return fmt.Errorf("CONSOLE_LISTEN: %w", err)
		}
		if err := settings.ResolvePublicURL(listener.Addr()); err != nil {
			return err
		}
		return withApp(ctx, settings, func(paydesk *app.App) error {
			slog.Info("serving", "listen", listener.Addr().String(), "url", settings.PublicURL)
			return paydesk.Serve(ctx, listener, !command.Bool("no-workers"))
		})
	}),
}

var workCommand = &cli.Command{
	Name:  "work",
	Usage: "apply migrations, then run the workers only",
	Action: withSettings(func(ctx context.Context, _ *cli.Command, settings config.Config) error {
		if settings.WorkersNeedPublicURL() {
			listen, err := net.ResolveTCPAddr("tcp", settings.Listen)
			if err == nil {
				err = settings.ResolvePublicURL(listen)
			}
			if err != nil {
				return err
			}
		}
		return withApp(ctx, settings, func(paydesk *app.App) error {
			slog.Info("working")
			return paydesk.Jobs.Run(ctx)
		})
	}),
}

var migrateCommand = &cli.Command{
	Name:  "migrate",
	Usage: "apply migrations only",
	Action: withDatabase(func(context.Context, call) error {
		slog.Info("the database is up to date")
		return nil
	}),
}

func withParts(ctx context.Context, parts app.Parts, run func(*app.App) error) error {
	return app.WithDatabase(ctx, parts.Config, func(db *postgres.DB) error {
		return run(app.New(db, parts))
	})
}

func withApp(ctx context.Context, settings config.Config, run func(*app.App) error) error {
	parts, err := app.Load(settings)
	if err != nil {
		return err
	}
	if len(parts.Providers) == 0 {
		slog.Warn("no provider is set up, so nothing can be paid; see CONSOLE_ALIPAY_APP_ID and CONSOLE_SWEDBANK_TOKEN")
	}
	if settings.Webhook.URL == "" {
		slog.Warn("CONSOLE_WEBHOOK_URL is not set, so products with a webhook cannot be delivered")
	}
	return withParts(ctx, parts, func(paydesk *app.App) error {
		// Even a server with no workers says at once if its key is not the log's.
		if err := paydesk.Jobs.Sealer.Verify(ctx); err != nil {
			slog.Error("the audit log was not sealed", "error", err)
		}
		return run(paydesk)
	})
}
