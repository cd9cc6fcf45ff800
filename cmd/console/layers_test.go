package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers run from the top down. A package may import its own layer and those below it.
var layers = [][]string{
	{"cmd", "bench", "scenario", "demo", "rig"},
	{"app"},
	{"handlers", "jobs"},
	{"action", "casework", "timeline", "search", "report", "health", "reconcile", "importer", "check"},
	{"subscription", "agentpay"},
	{"transition", "fulfillment", "usage"},
	{"ledger", "catalog", "cases", "inbox", "audit", "staff", "apikey", "webhook", "email", "notify", "provider", "queue", "orderdb", "gate", "incident"},
	{"fault", "period", "i18n", "markdown", "outbound", "export", "sso"},
	{"order", "authz", "money", "postgres", "config", "keys", "templates", "static", "migrations", "sandbox"},
}

func top(importPath string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(importPath, "paydesk/"), "internal/"), "/")
	return name
}

func TestImportsPointDown(t *testing.T) {
	layer := func(name string) int {
		return slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, name) })
	}
	listing := must(exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "paydesk/...").Output())
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from := top(paths[0])
		if layer(from) < 0 {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, path := range paths[1:] {
			to := top(path)
			if strings.HasPrefix(path, "paydesk/") && (layer(to) < layer(from) || from == "sandbox" ||
				(to == "sandbox" && layer(from) > 0) || (from == "order" && to != "money")) {
				t.Errorf("%s may not import %s", paths[0], path)
			}
		}
	}
}

var owners = map[string]string{
	"orders": "transition", "payments": "transition", "refunds": "transition", "rejections": "inbox", "runbooks": "cases", "saved_views": "staff",
	"deliveries": "fulfillment", "events": "orderdb", "cases": "cases", "case_changes": "cases",
	"accounts": "ledger", "ledger": "ledger", "products": "catalog", "requests": "action", "audit": "audit", "looks": "audit", "audit_head": "audit", "audit_handouts": "audit", "rules": "action",
	"staff": "staff", "sessions": "staff", "login_attempts": "staff", "api_keys": "apikey", "messages": "notify", "river_job": "jobs", "migrations": "postgres",
	"gates": "gate", "incidents": "incident", "goodwill": "incident", "runs": "action", "run_items": "action", "rejection_counts": "inbox", "imported": "transition",
	"usage": "usage", "usage_days": "usage", "prices": "catalog", "limits": "catalog", "subscriptions": "subscription", "subscription_messages": "subscription", "repayments": "subscription", "provider_ids": "subscription",
	"tallies": "health", "monitor": "health", "alerts": "health", "heartbeats": "health",
	"bills": "reconcile", "differences": "reconcile", "bill_edges": "reconcile", "bill_fetches": "reconcile", "listed": "reconcile",
	// Procedures.
	"save_order": "transition", "save_payment": "transition", "add_event": "orderdb", "add_delivery": "fulfillment", "add_job": "queue", "lock_name": "postgres",
}

func TestOnlyItsOwnerWritesATable(t *testing.T) {
	writes := regexp.MustCompile(`(?:INSERT INTO|UPDATE|DELETE FROM|CALL) ([a-z_]+)`)
	source := os.DirFS("../../internal")
	err := fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		for _, write := range writes.FindAllStringSubmatch(string(must(fs.ReadFile(source, path))), -1) {
			if owners[write[1]] != top(path) {
				t.Errorf("%s writes the table %s", path, write[1])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestNoProviderIsNamedInTheTransitionService(t *testing.T) {
	named := regexp.MustCompile(`(?i)alipay|swedbank|swish|payex`)
	for _, path := range slices.Concat(must(filepath.Glob("../../internal/transition/*.go")), must(filepath.Glob("../../internal/order/*.go"))) {
		if name := named.Find(must(os.ReadFile(path))); name != nil {
			t.Errorf("%s names %s", path, name)
		}
	}
}
