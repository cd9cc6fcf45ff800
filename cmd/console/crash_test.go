package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"paydesk/internal/postgres/embedded"
	"paydesk/internal/postgres/pgtest"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
)

var crashRounds = flag.Int("crashes", 1, "how often TestCrashesLoseNothing goes through its faults")

// cluster is three servers behind one address, on a PostgreSQL of their own whose commits are durable.
type cluster struct {
	installation
	database *embedded.Server
	proxy    *pgtest.Proxy
	servers  [3]*process
	urls     [3]atomic.Pointer[url.URL]
	site     *rig.Rig
	world    sandbox.World

	mutex sync.Mutex
	// paid are the orders whose buyers paid. acknowledged counts the notices that were answered with success.
	paid, acknowledged []string
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	keys := must(sandbox.NewKeys(t.TempDir()))
	c := &cluster{installation: install(t), world: sandbox.New(keys, time.Now)}
	c.world.SetFaults(sandbox.Faults{Drop: true}) // The buyers post the notices, to learn which were acknowledged.
	c.database = must(embedded.Start(context.WithoutCancel(t.Context()), c.dir, nil))
	t.Cleanup(func() { _ = c.database.Stop() })
	c.proxy = pgtest.NewProxy(t, c.database.URL)
	standIns, balancer := httptest.NewServer(c.world.Routes()), httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(c.urls[rand.IntN(len(c.urls))].Load()) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(standIns.Close)
	t.Cleanup(balancer.Close)
	c.env = append(c.env, "CONSOLE_DATABASE_URL="+c.proxy.URL, "CONSOLE_PUBLIC_URL="+balancer.URL, "CONSOLE_ALIPAY_GATEWAY="+standIns.URL+"/gateway.do",
		"CONSOLE_ALIPAY_APP_ID="+sandbox.AppID, "CONSOLE_ALIPAY_SELLER_ID="+sandbox.SellerID,
		"CONSOLE_ALIPAY_PRIVATE_KEY_FILE="+keys.MerchantPrivateFile, "CONSOLE_ALIPAY_PUBLIC_KEY_FILE="+keys.AlipayPublicFile,
		"CONSOLE_WEBHOOK_URL="+standIns.URL+"/webhook", "CONSOLE_WEBHOOK_SECRET="+c.world.Merchant.Secret())
	c.startServers(0, 1, 2) // Together, on an empty database and with no keys yet.
	c.site = &rig.Rig{URL: balancer.URL, APIKey: strings.TrimSpace(c.run("apikey", "create", "--name", "shop"))}
	must(0, c.site.Call(t.Context(), http.MethodPut, "/products/task", `{"name":"Task","amount":100,"currency":"CNY","credits":7,"webhook":true}`, nil))
	return c
}

func (c *cluster) startServers(which ...int) {
	for _, i := range which {
		c.servers[i] = c.start("serve")
	}
	for _, i := range which {
		c.urls[i].Store(must(url.Parse("http://" + c.servers[i].says(`"listen":"([^"]+)"`))))
	}
}

// restart is what a service manager does after kill -9.
func (c *cluster) restart(which ...int) {
	for _, i := range which {
		c.servers[i].kill()
	}
	c.startServers(which...)
}

// crashDatabase stops PostgreSQL with no checkpoint, so that it must recover from its log.
func (c *cluster) crashDatabase() {
	pid, _, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(c.dir, "postgres", "postmaster.pid")))), "\n")
	must(0, syscall.Kill(must(strconv.Atoi(pid)), syscall.SIGQUIT))
	_ = c.database.Stop()
	c.database = must(embedded.Start(context.WithoutCancel(c.t.Context()), c.dir, nil))
	c.proxy.PointAt(c.database.URL)
}

// buy takes one order as far as it gets. A notice that fails is sent twice more, and then left to the queries.
func (c *cluster) buy(no string) {
	ctx, alipay := c.t.Context(), c.world.Alipay
	if c.site.Call(ctx, http.MethodPost, "/orders", fmt.Sprintf(`{"user_id":"u%d","sku":"task","order_no":%q}`, rand.IntN(20), no), nil) != nil {
		return
	}
	payment, err := c.site.Checkout(ctx, no, `{"provider":"alipay","method":"wap"}`)
	if err != nil || alipay.Pay(payment.No) != nil {
		return
	}
	notice := alipay.Sign(alipay.Notice(alipay.Trade(payment.No)))
	post := func() bool { return alipay.Post(c.site.URL+"/callbacks/alipay", notice) }
	acknowledged := post()
	for try := 0; try < 2 && !acknowledged; try++ {
		acknowledged = post()
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.paid = append(c.paid, no); acknowledged {
		c.acknowledged = append(c.acknowledged, payment.No)
	}
}

func TestCrashesLoseNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var buyers sync.WaitGroup
	var over atomic.Bool
	for buyer := range 6 {
		buyers.Go(func() {
			for n := 0; !over.Load(); n++ {
				c.buy(fmt.Sprint("B", buyer, "-", n))
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	for range *crashRounds {
		for _, fault := range []func(){
			func() { c.restart(rand.IntN(3)) }, func() { c.proxy.CutAt("add_delivery") }, func() { c.proxy.CutAfter("add_delivery") }, func() { c.proxy.CutAfter("COMMIT") },
			func() { c.restart(0, 1, 2) }, c.proxy.Cut, c.crashDatabase,
		} {
			time.Sleep(700 * time.Millisecond)
			fault()
			time.Sleep(300 * time.Millisecond)
			c.proxy.CutAt("")
		}
	}
	recovered := time.Now()
	time.Sleep(time.Second) // The servers take orders again with no restart.
	over.Store(true)
	buyers.Wait()

	db := pgtest.Open(t, c.database.URL)
	count := func(query string, args ...any) (n int) {
		must(0, db.Read(t.Context(), &n, "SELECT to_json(count(*)) FROM "+query, args...))
		return n
	}
	stored := count("(SELECT DISTINCT payment_no FROM events WHERE source = 'notice' AND payment_no = ANY (string_to_array(?, ' '))) n", strings.Join(c.acknowledged, " "))
	if stored != len(c.acknowledged) || count("orders WHERE paid_at > ?", recovered.Add(-time.Second)) == 0 {
		t.Errorf("%d of %d acknowledged notices are stored, or nothing was paid after the last fault", stored, len(c.acknowledged))
	}
	eventually(t, "every delivery", func() bool { return count("deliveries WHERE state = 'delivered'") == 2*len(c.paid) })
	t.Logf("%d paid, %d acknowledged; all delivered %.0f s after the last fault", len(c.paid), stored, time.Since(recovered).Seconds())
	for _, no := range c.paid {
		ids := map[string]bool{}
		for _, m := range c.world.Merchant.Messages(no) {
			ids[m.ID] = true
		}
		if len(ids) != 1 {
			t.Errorf("%s reached the merchant under %d ids", no, len(ids))
		}
	}
	if entries := count("ledger"); entries != len(c.paid) {
		t.Errorf("%d ledger entries for %d orders", entries, len(c.paid))
	}
	c.run("check")
}
