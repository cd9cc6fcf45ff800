// Command bench measures the real binary over loopback HTTP, with durability, logins and audit entries on.
// Run it from the top of the checkout: go run ./bench
package main

import (
	"context"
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
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/postgres"
	"paydesk/internal/postgres/embedded"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
	"paydesk/migrations"
)

var (
	orders  = flag.Int("orders", 1_000_000, "orders to load, with about 8 events and an audit entry each, and a user for every 5")
	seconds = flag.Int("seconds", 5, "length of each pass")
	parts   = flag.String("parts", "pages,rates,live,stalled,commands", "what to run; operations needs a database of its own, and runs alone")
	match   = flag.String("match", "", "run only the rates and pages whose names hold this")
	keep    = flag.String("dir", "", "keep the database in this folder, and reuse it")
)

func wanted(name string) bool { return strings.Contains(name, *match) }

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// bench is a loaded database, and what it takes to run the binary on it.
type bench struct {
	db       *postgres.DB
	dir, url string
	keys     sandbox.Keys
	world    sandbox.World
	settings []string
}

func main() {
	flag.Parse()
	debug.SetGCPercent(1000)
	ctx := context.Background()
	b := bench{dir: *keep}
	if b.dir == "" {
		b.dir = must(os.MkdirTemp("", "paydesk-bench-"))
		defer func() { ok(os.RemoveAll(b.dir)) }()
	}
	database := must(embedded.Start(ctx, b.dir, map[string]string{
		"shared_buffers": "4GB", "effective_cache_size": "12GB", "max_wal_size": "8GB", "checkpoint_timeout": "30min", "random_page_cost": "1.1", "maintenance_work_mem": "1GB",
	}))
	defer func() { ok(database.Stop()) }()
	b.db, b.url, b.keys = must(postgres.Open(ctx, database.URL)), database.URL, must(sandbox.NewKeys(b.dir))
	ok(b.db.Migrate(ctx, migrations.Files))
	b.world = sandbox.New(b.keys, time.Now)
	b.world.SetFaults(sandbox.Faults{Drop: true})
	b.install(ctx)
	if *parts == "operations" {
		b.leadsDay(ctx)
		return
	}
	load(ctx, b.db, b.dir, b.keys)
	run := map[string]func(context.Context){"rates": b.rates, "pages": b.pages, "live": b.live, "stalled": b.stalled, "commands": b.commands}
	for part := range strings.SplitSeq(*parts, ",") {
		if run[part] == nil {
			log.Panicf("there is no part %q", part)
		}
		run[part](ctx)
	}
}

// install builds the binary, and serves the sandbox for it.
func (b *bench) install(ctx context.Context) {
	ok(exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(b.dir, "console"), "./cmd/console").Run())
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	go func() { _ = (&http.Server{Handler: b.world.Routes(), ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	b.settings = []string{
		"CONSOLE_DATABASE_URL=" + b.url, "CONSOLE_ALIPAY_GATEWAY=http://" + listener.Addr().String() + "/gateway.do", "CONSOLE_KEY_DIR=" + b.dir, "CONSOLE_REQUIRE_2FA=false",
		"CONSOLE_ALIPAY_APP_ID=" + sandbox.AppID, "CONSOLE_ALIPAY_SELLER_ID=" + sandbox.SellerID,
		"CONSOLE_ALIPAY_PRIVATE_KEY_FILE=" + b.keys.MerchantPrivateFile, "CONSOLE_ALIPAY_PUBLIC_KEY_FILE=" + b.keys.AlipayPublicFile,
	}
}

func stop(server *exec.Cmd) {
	ok(server.Process.Signal(os.Interrupt))
	ok(server.Wait())
}

func (b bench) serve(ctx context.Context, flags ...string) (*rig.Rig, *exec.Cmd) {
	free := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	ok(free.Close())
	server := exec.CommandContext(ctx, filepath.Join(b.dir, "console"), append([]string{"serve"}, flags...)...)
	server.Env = append(slices.Clone(b.settings), "CONSOLE_LISTEN="+free.Addr().String())
	server.Stderr = must(os.Create(filepath.Join(b.dir, "server.log")))
	ok(server.Start())
	site := &rig.Rig{URL: "http://" + free.Addr().String(), DB: b.db, World: b.world}
	for range 100 {
		if _, err := rig.Do(ctx, nil, http.MethodGet, site.URL+"/readyz", ""); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	ok(site.CreateKey(ctx, "bench"))
	return site, server
}

// cookie logs someone in, and gives the header that they then send.
func cookie(ctx context.Context, site *rig.Rig, role authz.Role, n int) string {
	return "Cookie: " + must(site.LogIn(ctx, email(role, n), password)).Jar.Cookies(must(url.Parse(site.URL)))[0].String()
}

// anyOrder leaves out O4, whose 2,000 events are timed apart.
func anyOrder() string { return fmt.Sprint("O", 5+rand.IntN(*orders-4)) }

func anyUser() string { return fmt.Sprint("u", rand.IntN(*orders/5)) }
