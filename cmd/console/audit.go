package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"paydesk/internal/action"
	"paydesk/internal/audit"
	"paydesk/internal/audit/proof"
	"paydesk/internal/authz"
	"paydesk/internal/config"
	"paydesk/internal/export"
	"paydesk/internal/fault"
	"paydesk/internal/keys"
)

var auditCommand = &cli.Command{
	Name:  "audit",
	Usage: "export and verify the audit log",
	Commands: []*cli.Command{{
		Name:  "export",
		Usage: "seal the log and write it, oldest first; only jsonl can be verified",
		Flags: exportFlags(
			&cli.StringFlag{Name: "person", Usage: "only what this e-mail address did or asked for"},
			&cli.StringFlag{Name: "action", Usage: "only this action, such as refund"},
			&cli.StringFlag{Name: "order", Usage: "only this order number"},
			&cli.StringFlag{Name: "outcome", Usage: "only this outcome, such as refused"},
		),
		Action: withSealer(func(ctx context.Context, c call, sealer *audit.Sealer) error {
			filter := audit.Filter{
				From: c.String("from"), To: c.String("to"), Person: c.String("person"), Action: c.String("action"), OrderNo: c.String("order"), Outcome: c.String("outcome"),
			}
			if known := append(action.Names(), audit.Actions...); filter.Action != "" && !slices.Contains(known, filter.Action) {
				return fault.Field("action", "one_of", strings.Join(known, ", "))
			}
			if filter.Outcome != "" && !slices.Contains(audit.Outcomes, audit.Outcome(filter.Outcome)) {
				return fault.Field("outcome", "one_of", strings.Trim(fmt.Sprint(audit.Outcomes), "[]"))
			}
			return c.export(func(format export.Format, out io.Writer) error {
				return sealer.Export(ctx, authz.Operator, filter, c.settings.Zone, format, out)
			})
		}),
	}, {
		Name:  "checkpoint",
		Usage: "print the log's signed size and hash, to keep for verify --since",
		Action: withSealer(func(ctx context.Context, _ call, sealer *audit.Sealer) error {
			checkpoint, err := sealer.Checkpoint(ctx, authz.Operator)
			fmt.Print(checkpoint)
			return err
		}),
	}, {
		Name:  "pubkey",
		Usage: "print the key that verifies what this server signs",
		Action: withSettings(func(_ context.Context, _ *cli.Command, settings config.Config) error {
			key, err := keys.PublicKeyIn(settings.KeyDir)
			if err != nil || key == "" {
				return cmp.Or(err, fmt.Errorf("%s holds no key: a server makes it at its first start, and CONSOLE_KEY_DIR says where", settings.KeyDir))
			}
			fmt.Println(key)
			return nil
		}),
	}, {
		Name:      "verify",
		Usage:     "check a JSONL export, with no database; exit 1 and name the first entry that is not intact",
		ArgsUsage: "FILE",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "key", Required: true, Usage: "what audit pubkey printed, or a file that holds it"},
			&cli.StringFlag{Name: "since", Usage: "an earlier checkpoint or JSONL export, which this one must extend"},
		},
		Action: verify,
	}},
}

func withSealer(do func(context.Context, call, *audit.Sealer) error) cli.ActionFunc {
	return withDatabase(func(ctx context.Context, c call) error {
		k, err := keys.Load(c.settings.KeyDir)
		if err != nil {
			return err
		}
		return do(ctx, c, audit.NewSealer(c.db, k))
	})
}

func verify(_ context.Context, command *cli.Command) error {
	if command.NArg() != 1 {
		return errors.New("name the one file to verify; see console audit verify --help")
	}
	key := command.String("key")
	if !strings.HasPrefix(strings.TrimSpace(key), keys.Origin+"+") {
		stored, err := os.ReadFile(key)
		if err != nil {
			return fmt.Errorf("--key is neither a public key nor a file that holds one: %w", err)
		}
		key = string(stored)
	}
	key = strings.Trim(key, "\uFEFF \t\r\n")
	var earlier proof.Verified
	if path := command.String("since"); path != "" {
		if err := reading(path, func(file io.Reader) (err error) { earlier, err = proof.ReadEarlier(file, key); return err }); err != nil {
			return err
		}
	}
	return reading(command.Args().First(), func(file io.Reader) error {
		verified, err := proof.Verify(file, key, earlier.Tree)
		if err == nil {
			fmt.Print(summary(verified, earlier))
		}
		return err
	})
}

func reading(path string, read func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := read(file); err != nil {
		return fmt.Errorf("%s is NOT verified: %w", path, err)
	}
	return nil
}

// summary says what was proved, and what was not.
func summary(v, earlier proof.Verified) string {
	var text strings.Builder
	if fmt.Fprintf(&text, "Intact: %d entries", v.Entries); v.Entries > 0 {
		fmt.Fprintf(&text, ", numbered %d to %d", v.First, v.Last)
	}
	fmt.Fprintf(&text, ", from a signed log of %d.\nExported by %s at %s.\n", v.Tree.N, v.ExportedBy, v.ExportedAt.Format(time.RFC3339))
	from, to := "the start of the log", "the time of the export"
	if !v.From.IsZero() {
		from = "the start of " + v.From.Format(time.DateOnly)
	}
	if !v.Open {
		to = "the end of " + v.Before.Add(-time.Second).Format(time.DateOnly)
	}
	if v.Filter != "" {
		fmt.Fprintf(&text, "Filtered by %s. Its rows are genuine, and that is all: it does NOT prove that no others match.\n", v.Filter)
	} else {
		fmt.Fprintf(&text, "Complete: it holds every entry from %s to %s (%s).\n", from, to, v.TimeZone)
	}
	switch earlier.Tree.N {
	case 0:
		text.WriteString("Keep this file: verify a later one with --since it, to prove that history was only added to.\n")
	case v.Tree.N:
		text.WriteString("The file given to --since has the same checkpoint as this one, so it proves nothing more.\n")
	default:
		fmt.Fprintf(&text, "Only added to: the %d entries of the earlier checkpoint are unchanged.\n", earlier.Tree.N)
	}
	if v.Filter+earlier.Filter == "" && earlier.Entries > 0 && v.First > earlier.Last+1 {
		fmt.Fprintf(&text, "The periods leave a gap: entries %d to %d are in neither file.\n", earlier.Last+1, v.First-1)
	}
	return text.String()
}
