package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"paydesk/internal/authz"
	"paydesk/internal/catalog"
	"paydesk/internal/config"
	"paydesk/internal/keys"
	"paydesk/internal/money"
	"paydesk/internal/order"
	"paydesk/internal/rig"
	"paydesk/internal/sandbox"
	"paydesk/internal/staff"
)

const stuckOrders = 3000

// leadsDay imports a day of paid orders and some that are stuck, reconciles the day's bill, and repairs the stuck ones.
func (b bench) leadsDay(ctx context.Context) {
	db, dir, world := b.db, b.dir, b.world
	_, _, err := catalog.Put(ctx, db, authz.Operator, order.Product{SKU: "pack", Name: "积分包", Amount: money.Amount{Minor: 990, Currency: "CNY"}, Grants: order.Grants{Credits: 100}})
	ok(err)
	writeFiles(dir, world.Alipay)
	b.timeCommands(ctx, "import --deliver orders.csv", "import --deliver orders.csv", "reconcile --provider alipay bill.zip")
	// As if their timers had given up, so that only the run repairs them.
	must(db.Long.ExecContext(ctx, `UPDATE payments SET next_query_at = now() + '1 day' WHERE state = 'processing'; UPDATE orders SET due_at = now() + '1 day' WHERE state = 'paying'`))
	b.repair(ctx)
	b.timeCommands(ctx, "check")
}

// writeFiles makes the order file, and a bill that lacks 100 of its orders.
func writeFiles(dir string, alipay *sandbox.Alipay) {
	bill := alipay.Bill(time.Now().AddDate(0, 0, -3).Format(time.DateOnly))
	file := bytes.NewBufferString("订单号,用户ID,商品名称,金额,币种,状态,创建时间,商品编号,支付宝交易号\n")
	for n := range *orders {
		at := bill.Day.Add(24 * time.Hour / time.Duration(*orders) * time.Duration(n))
		no, trade := fmt.Sprintf("%s%06d", at.Format("A20060102150405"), n%1e6), fmt.Sprintf("%s22001%014d1", at.Format("20060102"), rand.Int64N(1e14))
		fmt.Fprintf(file, "%s,u%d,积分包,9.90,CNY,支付成功,%s,pack,%s\n", no, rand.IntN(*orders/5), at.Format(time.DateTime), trade)
		if n%(*orders/100) != 0 {
			bill.Lines = append(bill.Lines, sandbox.BillLine{OutTradeNo: no, TradeNo: trade, Subject: "积分包", Fen: 990, At: at})
		}
	}
	for n := range stuckOrders {
		fmt.Fprintf(file, "S%d,s%d,积分包,9.90,CNY,支付中,%s,pack,\n", n, n, time.Now().Format(time.RFC3339))
		ok(alipay.PayElsewhere(fmt.Sprint("S", n), "9.90", ""))
	}
	ok(os.WriteFile(filepath.Join(dir, "orders.csv"), file.Bytes(), 0o600))
	ok(os.WriteFile(filepath.Join(dir, "bill.zip"), sandbox.Zipped(bill.Text()), 0o600))
}

func (b bench) repair(ctx context.Context) {
	db, alipay := b.db, b.world.Alipay
	site, server := b.serve(ctx)
	defer func() { stop(server) }()
	var leads []rig.Person
	for _, email := range []string{"lead@example.com", "lead2@example.com"} {
		ok(staff.NewDirectory(db, keys.Keys{}, config.SignIn{}, staff.HashCost).Add(ctx, email, authz.Lead, password))
		leads = append(leads, must(site.LogIn(ctx, email, password)))
	}
	timePages := func(paths ...string) {
		for _, path := range paths {
			cookie := leads[0].Jar.Cookies(must(url.Parse(site.URL)))[0]
			page := work{name: path, marker: "</html>", request: func(int, int) string { return get(path, "Cookie: "+cookie.String()) }}
			fmt.Printf("%6.1f ms at p95  %s\n", page.run(ctx, site, 1, samples).percentile(95), path)
		}
	}
	count := func(from string) int { return count(ctx, db, from) }
	var mutex sync.Mutex
	var calls []time.Time
	alipay.SetHook(func(string, string) string {
		mutex.Lock()
		defer mutex.Unlock()
		calls = append(calls, time.Now())
		return ""
	})
	timePages("/health")

	started := time.Now()
	run := must(leads[0].Post(ctx, "/incidents/runs?state=paying", "action", "requery")).Header.Get("Location")
	fmt.Printf("%6.1f s to freeze and preview %d orders\n", time.Since(started).Seconds(), count("run_items"))
	must(leads[0].Post(ctx, run, "reason", "outage"))
	must(leads[1].Post(ctx, "/approvals/1/approve"))
	for killed := false; count("runs WHERE state = 'done'") == 0 || count("ledger") < stuckOrders; time.Sleep(200 * time.Millisecond) {
		if !killed && count("ledger") >= stuckOrders/2 {
			ok(server.Process.Kill())
			_, killed = server.Wait(), true
			site, server = b.serve(ctx)
		}
		if time.Since(started) > 10*time.Minute {
			log.Panic("the run did not end")
		}
	}
	mutex.Lock()
	defer mutex.Unlock()
	busiest, first := 0, 0
	for last, at := range calls {
		for at.Sub(calls[first]) >= 5*time.Second {
			first++
		}
		busiest = max(busiest, last-first+1)
	}
	fmt.Printf("%6.1f s for the run, with a kill -9 halfway: %d done, %d ledger entries, %d calls, %.1f a second in the busiest 5 s\n",
		time.Since(started).Seconds(), count("run_results WHERE state = 'done'"), count("ledger"), len(calls), float64(busiest)/5)
	timePages("/health", "/health?span=week", "/health/troubled", run, run+"?show=failed", "/reconciliation", "/reconciliation/1", "/approvals?tray=all")
}
