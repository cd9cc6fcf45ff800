// Command bench measures the real binary over loopback HTTP, with durability, logins and audit entries on.
// Run it from the top of the checkout: go run ./bench
package main

import (
	"context"
	"crypto/md5"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"paydesk/internal/postgres"
	"paydesk/internal/postgres/embedded"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
	"paydesk/migrations"
)

var (
	orders     = flag.Int("orders", 100_000, "paid orders to load, with 8 events and an audit entry each, and a user for every 5")
	notices    = flag.Int("notices", 12_000, "notices to send, each for an unpaid order of its own")
	seconds    = flag.Int("seconds", 5, "length of each pass")
	operations = flag.Bool("operations", false, "in place of the pages, time an import and a bill of so many orders, and a bulk run that is killed halfway")
	keep       = flag.String("dir", "", "keep the database in this folder, and reuse it")
)

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func main() {
	flag.Parse()
	ctx := context.Background()
	dir := *keep
	if dir == "" {
		dir = must(os.MkdirTemp("", "paydesk-bench-"))
		defer func() { ok(os.RemoveAll(dir)) }()
	}
	database := must(embedded.Start(ctx, dir, map[string]string{
		"shared_buffers": "4GB", "max_wal_size": "8GB", "checkpoint_timeout": "30min", "random_page_cost": "1.1", "maintenance_work_mem": "512MB",
	}))
	defer func() { ok(database.Stop()) }()
	db := must(postgres.Open(ctx, database.URL))
	ok(db.Migrate(ctx, migrations.Files))

	keys := must(sandbox.NewKeys(dir))
	if *operations {
		leadsDay(ctx, db, dir, database.URL, keys)
		return
	}
	load(ctx, db, dir, keys)
	signed, unpaidPrefix := signNotices(ctx, db, keys)
	site, server := serve(ctx, dir, install(ctx, dir, database.URL, sandboxAt(ctx, sandbox.New(keys, time.Now)), keys), "--no-workers")
	defer stop(server)
	site.DB = db
	ok(site.CreateKey(ctx, "bench"))
	report(ctx, site, signed, unpaidPrefix)
	key, _ := runCommand(ctx, dir, server.Env, "audit pubkey")
	ok(os.WriteFile(filepath.Join(dir, "key.pub"), []byte(key), 0o600))
	// The first has next to nothing to do, so it shows the memory that the others start from.
	timeCommands(ctx, dir, server.Env, "audit export --order O1 --output one.csv", "audit export --output audit.csv", "audit export --output audit.jsonl",
		"audit export --output audit.xlsx", "audit verify --key key.pub audit.jsonl", "orders export --output orders.csv", "check")
}

// install builds the binary, and gives its settings.
func install(ctx context.Context, dir, databaseURL, gateway string, keys sandbox.Keys) []string {
	ok(exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(dir, "console"), "./cmd/console").Run())
	return []string{
		"CONSOLE_DATABASE_URL=" + databaseURL, "CONSOLE_ALIPAY_GATEWAY=" + gateway, "CONSOLE_KEY_DIR=" + dir, "CONSOLE_REQUIRE_2FA=false",
		"CONSOLE_ALIPAY_APP_ID=" + sandbox.AppID, "CONSOLE_ALIPAY_SELLER_ID=" + sandbox.SellerID,
		"CONSOLE_ALIPAY_PRIVATE_KEY_FILE=" + keys.MerchantPrivateFile, "CONSOLE_ALIPAY_PUBLIC_KEY_FILE=" + keys.AlipayPublicFile,
	}
}

func stop(server *exec.Cmd) {
	ok(server.Process.Signal(os.Interrupt))
	ok(server.Wait())
}

func serve(ctx context.Context, dir string, settings []string, flags ...string) (*rig.Rig, *exec.Cmd) {
	free := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	ok(free.Close())
	server := exec.CommandContext(ctx, filepath.Join(dir, "console"), append([]string{"serve"}, flags...)...)
	server.Env = append(slices.Clone(settings), "CONSOLE_LISTEN="+free.Addr().String())
	server.Stderr = must(os.OpenFile(filepath.Join(dir, "server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	ok(server.Start())
	site := &rig.Rig{URL: "http://" + free.Addr().String()}
	for range 100 {
		if _, err := rig.Do(ctx, nil, http.MethodGet, site.URL+"/readyz", ""); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return site, server
}

func report(ctx context.Context, site *rig.Rig, signed []string, unpaidPrefix string) {
	address := must(url.Parse(site.URL))
	auditor := must(site.LogIn(ctx, auditorEmail, password))
	cookie := "Cookie: " + auditor.Jar.Cookies(address)[0].String()
	get := func(path, header string) string {
		return "GET " + path + " HTTP/1.1\r\nHost: bench\r\n" + header + "\r\n\r\n"
	}
	anyOrder := func() string { return fmt.Sprint("O", 1+rand.IntN(*orders)) }
	anyUser := func() string { return fmt.Sprint("u", rand.IntN(*orders/5)) }
	anyUnpaid := func() string {
		return fmt.Sprintf("/pay/%x", md5.Sum(fmt.Append(nil, unpaidPrefix, 1+rand.IntN(len(signed)))))
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "work\tconnections\tper second\tp50 ms\tp99 ms\tits SQL alone\tshare\t")
	for _, w := range []work{
		{name: "order page", marker: "Delivered: 3,000 credits", request: func(int) string { return get("/orders/"+anyOrder(), cookie) },
			sql: func() string {
				return fmt.Sprintf("SELECT read_history('%s', 9e18::bigint, 201, '10 min')", anyOrder())
			}},
		{name: "order list", marker: "Next page", request: func(int) string { return get("/orders?state=paid", cookie) }},
		{name: "search, then user page", marker: "Ledger", follow: func(path string) string { return get(path, cookie) },
			request: func(int) string { return get("/search?q="+anyUser(), cookie) }},
		{name: "order as JSON", marker: "delivered", request: func(int) string { return get("/api/v1/orders/"+anyOrder(), "Authorization: Bearer "+site.APIKey) },
			sql: func() string { return fmt.Sprintf("SELECT read_order_by_no('%s')", anyOrder()) }},
		{name: "a user's orders as JSON", marker: "delivered", request: func(int) string {
			return get("/api/v1/users/"+anyUser()+"/orders", "Authorization: Bearer "+site.APIKey)
		}},
		{name: "buyer's waiting page", marker: "do not pay again", request: func(int) string { return get(anyUnpaid()+"/status", "Accept-Language: en") }},
		{name: "buyer's status as JSON", marker: "waiting", request: func(int) string { return get(anyUnpaid()+"/status.json", "Accept-Language: en") }},
		{name: "audit log by person", marker: "Next page", request: func(int) string {
			return get(fmt.Sprint("/audit?person=agent", rand.IntN(20), "@example.com"), cookie)
		}},
	} {
		w.overHTTP(ctx, address.Host, 16, 0) // Warms the caches.
		w.overHTTP(ctx, address.Host, 1, 0).print(table, w.name, 1, 0)
		w.overHTTP(ctx, address.Host, 16, 0).print(table, w.name, 16, w.overSQL(ctx, site.DB))
	}

	notice := work{marker: "success", request: func(i int) string {
		return fmt.Sprintf("POST /callbacks/alipay HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n%s", len(signed[i]), signed[i])
	}}
	notice.overHTTP(ctx, address.Host, 16, len(signed)).print(table, "signed notice", 16, 0)
	var unpaid int
	if ok(site.DB.Read(ctx, &unpaid, "SELECT to_json(count(*)) FROM orders WHERE state = 'paying' AND id > (SELECT max(id) - ? FROM orders)", len(signed))); unpaid != 0 {
		log.Panicf("%d acknowledged notices left their order unpaid", unpaid)
	}

	started := time.Now()
	rows := strings.Count(must(auditor.Get(ctx, "/audit/export")).Body, "\n")
	_, _ = fmt.Fprintf(table, "audit export, rows\t1\t%.0f\t\t\t\t\t\n", float64(rows)/time.Since(started).Seconds())
	ok(table.Flush())
}
