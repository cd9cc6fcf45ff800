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
	orders  = flag.Int("orders", 100_000, "paid orders to load, with 8 events and an audit entry each, and a user for every 5")
	notices = flag.Int("notices", 12_000, "notices to send, each for an unpaid order of its own")
	seconds = flag.Int("seconds", 5, "length of each pass")
	keep    = flag.String("dir", "", "keep the database in this folder, and reuse it")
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
	load(ctx, db, dir, keys)
	signed, unpaidPrefix := signNotices(ctx, db, keys)
	site, server := serve(ctx, dir, database.URL, keys)
	defer func() { ok(server.Process.Signal(os.Interrupt)); ok(server.Wait()) }()
	site.DB = db
	ok(site.CreateKey(ctx, "bench"))
	report(ctx, site, signed, unpaidPrefix)
	timeCommands(ctx, dir, server.Env)
}

func serve(ctx context.Context, dir, databaseURL string, keys sandbox.Keys) (*rig.Rig, *exec.Cmd) {
	binary := filepath.Join(dir, "console")
	ok(exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/console").Run())
	free := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	ok(free.Close())
	server := exec.CommandContext(ctx, binary, "serve", "--no-workers")
	server.Env = []string{
		"CONSOLE_DATABASE_URL=" + databaseURL, "CONSOLE_LISTEN=" + free.Addr().String(), "CONSOLE_ALIPAY_GATEWAY=http://" + free.Addr().String(),
		"CONSOLE_KEY_DIR=" + dir, "CONSOLE_REQUIRE_2FA=false",
		"CONSOLE_ALIPAY_APP_ID=" + sandbox.AppID, "CONSOLE_ALIPAY_SELLER_ID=" + sandbox.SellerID,
		"CONSOLE_ALIPAY_PRIVATE_KEY_FILE=" + keys.MerchantPrivateFile, "CONSOLE_ALIPAY_PUBLIC_KEY_FILE=" + keys.AlipayPublicFile,
	}
	server.Stderr = must(os.Create(filepath.Join(dir, "server.log")))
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
