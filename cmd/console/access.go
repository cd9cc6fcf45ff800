package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"paydesk/internal/apikey"
	"paydesk/internal/authz"
	"paydesk/internal/staff"
)

var staffCommand = &cli.Command{
	Name:  "staff",
	Usage: "manage the people who use the console",
	Commands: []*cli.Command{{
		Name:  "add",
		Usage: "add a person",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "email", Required: true, Usage: "the address that they log in with"},
			&cli.StringFlag{Name: "role", Required: true, Usage: "agent, lead, auditor or admin"},
			&cli.BoolFlag{Name: "password-stdin", Required: true, Usage: "read the password from standard input"},
		},
		Action: withDatabase(func(ctx context.Context, c call) error {
			password, err := io.ReadAll(io.LimitReader(os.Stdin, 1024))
			if err != nil {
				return errors.New("read the password from standard input")
			}
			return staff.NewDirectory(c.db, staff.HashCost).
				Add(ctx, c.String("email"), authz.Role(c.String("role")), strings.TrimRight(string(password), "\r\n"))
		}),
	}, {
		Name:  "disable",
		Usage: "end a person's access, from their next request on",
		Flags: []cli.Flag{&cli.StringFlag{Name: "email", Required: true, Usage: "the address that they log in with"}},
		Action: withDatabase(func(ctx context.Context, c call) error {
			return staff.NewDirectory(c.db, staff.HashCost).Disable(ctx, c.String("email"))
		}),
	}},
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
	}},
}
