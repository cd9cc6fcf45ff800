package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v3"

	"paydesk/internal/apikey"
	"paydesk/internal/authz"
	"paydesk/internal/i18n"
	"paydesk/internal/keys"
	"paydesk/internal/staff"
)

var staffCommand = &cli.Command{
	Name:  "staff",
	Usage: "manage the people who use the console, without approval",
	Commands: []*cli.Command{{
		Name:  "add",
		Usage: "add a person",
		Flags: []cli.Flag{emailFlag(), &cli.StringFlag{Name: "role", Required: true, Usage: "agent, lead, auditor or admin"}, passwordFlag()},
		Action: withDatabase(func(ctx context.Context, c call) error {
			return c.directory().Add(ctx, c.String("email"), authz.Role(c.String("role")), readPassword())
		}),
	}, {
		Name:   "disable",
		Usage:  "end a person's access, from their next request on",
		Flags:  []cli.Flag{emailFlag()},
		Action: withDatabase(func(ctx context.Context, c call) error { return c.directory().Disable(ctx, c.String("email")) }),
	}, {
		Name:   "reset-second-factor",
		Usage:  "have a person set up their second factor anew",
		Flags:  []cli.Flag{emailFlag()},
		Action: withDatabase(func(ctx context.Context, c call) error { return c.directory().ResetFactor(ctx, c.String("email")) }),
	}, {
		Name:  "reset-password",
		Usage: "give a person a new password",
		Flags: []cli.Flag{emailFlag(), passwordFlag()},
		Action: withDatabase(func(ctx context.Context, c call) error {
			return c.directory().ResetPassword(ctx, c.String("email"), readPassword())
		}),
	}},
}

func emailFlag() cli.Flag {
	return &cli.StringFlag{Name: "email", Required: true, Usage: "the address that they log in with"}
}

func passwordFlag() cli.Flag {
	return &cli.BoolFlag{Name: "password-stdin", Required: true, Usage: "read the password from standard input"}
}

// readPassword gives nothing if it cannot read, which is then refused as too short.
func readPassword() string {
	password, err := io.ReadAll(io.LimitReader(os.Stdin, 1024))
	if err != nil {
		return ""
	}
	return strings.TrimRight(string(password), "\r\n")
}

func (c call) directory() *staff.Directory {
	return staff.NewDirectory(c.db, keys.Keys{}, c.settings.SignIn, staff.HashCost)
}

var apikeyCommand = &cli.Command{
	Name:  "apikey",
	Usage: "manage the merchant's API keys",
	Commands: []*cli.Command{{
		Name:  "create",
		Usage: "print a new key; it cannot be shown again",
		Flags: []cli.Flag{&cli.StringFlag{Name: "name", Required: true, Usage: "what the timeline and the audit log call it"}},
		Action: withDatabase(func(ctx context.Context, c call) error {
			key, err := apikey.Create(ctx, c.db, c.String("name"))
			if err == nil {
				fmt.Println(key)
			}
			return err
		}),
	}, {
		Name:  "list",
		Usage: "list the keys, by their last characters",
		Action: withDatabase(func(ctx context.Context, c call) error {
			all, err := apikey.List(ctx, c.db, authz.Operator)
			if err != nil {
				return err
			}
			l, table := i18n.Locale{Zone: c.settings.Zone}, tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			_, _ = fmt.Fprintln(table, "ID\tNAME\tKEY\tCREATED\tREVOKED")
			for _, key := range all {
				revoked := "-"
				if key.Revoked() {
					revoked = l.Moment(key.RevokedAt)
				}
				_, _ = fmt.Fprintf(table, "%d\t%s\tpdk_…%s\t%s\t%s\n", key.ID, key.Name, key.Hint, l.Moment(key.CreatedAt), revoked)
			}
			return table.Flush()
		}),
	}, {
		Name:  "revoke",
		Usage: "end a key, from its next call on",
		MutuallyExclusiveFlags: []cli.MutuallyExclusiveFlags{{Required: true, Flags: [][]cli.Flag{
			{&cli.Int64Flag{Name: "id", Usage: "as apikey list gives it", HideDefault: true}},
			{&cli.StringFlag{Name: "name", Usage: "if only one key in use has it"}},
		}}},
		Action: withDatabase(func(ctx context.Context, c call) error {
			return apikey.Revoke(ctx, c.db, c.Int64("id"), c.String("name"))
		}),
	}},
}
